"""Configs as people type and paste them, and the limits on their size."""

import json
import os

import pytest
from models import ROOT

import diffclear as dc
from diffclear.files.document import parse_setting

CONFIG = """format = 1
gravity = [0, -9.81]
[bodies.arm]
mass = "2 kg"  # the maker\u2019s \u201cfigure\u201d
inertia = 0.1
[joints.pin]
type = "revolute"
child = "arm"
axis = "-z"
[sensors.angle]
type = "encoder"
joint = "pin"
column = "\u201cangle\u201d\xa0\u22121"
lowpass_order = 4
[simulate]
duration = 1
rate = 10
"""


@pytest.fixture
def load(tmp_path):
    def load(text, **overrides):
        (tmp_path / "rig.toml").write_text(text, encoding="utf-8")
        return dc.load(tmp_path / "rig.toml", overrides=overrides).mechanism

    return load


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"2 kg"', "\u201c2 kg\u201d"),
        ('"2 kg"', "\u201e2,0 Kg\u201c"),
        ('"2 kg"', "\u20182 kg\u2019"),
        (" = ", "\xa0=\xa0"),
        ("-9.81", "\u22129.81"),
        ("format = 1", '```toml\nformat = "1"'),
        ("= 4", '= "4"'),
        ('"revolute"', '"Revolute"'),
        ('"-z"', '"\u2212Z"'),
    ],
)
def test_another_spelling_gives_the_same_mechanism(load, old, new):
    mechanism = load(CONFIG.replace(old, new))
    assert mechanism == load(CONFIG)
    assert mechanism.sensors["angle"].column == "\u201cangle\u201d\xa0\u22121"


@pytest.mark.parametrize(
    ("new", "cure"),
    [
        ("inertia = 0,1", "decimal point"),
        ("inertia = .1", "digit on each side"),
        ("inertia = 0.1 kg m^2", 'need "quotes"'),
        ("inertia = 1/12", "Arithmetic"),
        ("inertia = [1 2 3]", "with commas"),
        ("inertia = (1, 2, 3)", "with commas"),
        ("inertia: 0.1", "key = value"),
        ("inertia =", "Give the key a value"),
        ('inertia = "0.1', "Close the quotes"),
        ("// inertia", "begins with #"),
        ("inertia = True", "small letters"),
        ('inertia = "C:\\Users\\rig.csv"', "single quotes"),
        ("[bodies.Träger]", 'name in "quotes"'),
        ("mass = 1", "Give each key and table once"),
    ],
)
def test_a_slip_of_syntax_is_given_its_cure(load, new, cure):
    with pytest.raises(dc.InputError, match=rf"rig\.toml: is not valid TOML: .*{cure}"):
        load(CONFIG.replace("inertia = 0.1", new))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_config_may_be_in_any_usual_encoding(tmp_path, encoding):
    text = CONFIG.replace("\u2212", "-").replace("0.1", '"5 g·cm²"\ncenter_of_mass = ["3 µm", 0]')
    (tmp_path / "rig.toml").write_text(text, encoding)
    arm = dc.load(tmp_path / "rig.toml").mechanism.bodies["arm"]
    assert (arm.inertia, arm.center_of_mass[0]) == pytest.approx((5e-7, 3e-6), rel=1e-12, abs=0)


@pytest.mark.skipif(os.name != "posix", reason="needs /dev/fd")
def test_a_config_may_come_through_a_pipe(load):
    reading, writing = os.pipe()
    os.write(writing, CONFIG.encode())
    os.close(writing)
    assert dc.load(f"/dev/fd/{reading}").mechanism == load(CONFIG)
    os.close(reading)


@pytest.mark.parametrize(
    "vector", ["[0, -9,81]", "[0,-9,81]", "[0,3,0]", "[0.0, -9,81]", '["0 g", -9,81]', "[0, 9,8e0]"]
)
def test_a_comma_that_could_be_a_decimal_one_is_refused(load, vector):
    with pytest.raises(dc.InputError, match=r"rig\.toml: line 2: a comma in .* could be a decimal"):
        load(CONFIG.replace("[0, -9.81]", vector))
    with pytest.raises(dc.InputError, match="gravity: a comma in"):
        parse_setting(f"gravity={vector}")


@pytest.mark.parametrize(
    "vector",
    ["[0,-9.81]", "[0,0,-10]", "[0,0,1]", "[0,5]", "[0.5,1,2]", "[1e-3,2, 0]", "[0, 3, 0]"],
)
def test_a_list_that_can_be_read_in_one_way_needs_no_spaces(load, vector):
    assert list(load(CONFIG.replace("[0, -9.81]", vector)).gravity) == json.loads(vector)


def tables(family, count):
    return CONFIG + "".join(f"[{family}.n{index}]\n" for index in range(count))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (tables("bodies", 10_000), "bodies: has 10,001 entries, and the limit is 1,000"),
        (tables("joints", 2000), "joints: has 2,001 entries, and the limit is 2,000"),
        (tables("contacts", 2001), "contacts: has 2,001"),
        (tables("laws", 2001), "laws: has 2,001"),
        (tables("forces", 5001), "forces: has 5,001"),
        (tables("sensors", 5000), "sensors: has 5,001"),
        (CONFIG + "#" * 4_000_000, "larger than the 4 MB"),
        ("a = " + "[" * 40 + "]" * 40, "more than 32 deep"),
        ("a = " + "{a = " * 5000 + "1" + "}" * 5000, "more than 32 deep"),
        ("a" + ".a" * 50_000 + " = 1", "more than 32 deep"),
        (CONFIG.replace("rate = 10", "rate = 1e300"), "from 1 to 10,000,000 samples"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_config_past_a_limit_is_refused(load, text, message):
    with pytest.raises(dc.InputError, match=rf"rig\.toml: .*{message}"):
        load(text)


def test_a_setting_has_the_same_limits(load):
    with pytest.raises(dc.InputError, match="more than 32 deep"):
        load(CONFIG, **dict([parse_setting("a" + ".a" * 5000 + "=1")]))
    with pytest.raises(dc.InputError, match="the limit for 7 bodies is 7,142,857"):
        long = {"simulate.duration": 1000, "simulate.rate": "10 kHz"}
        dc.load(ROOT / "configs" / "andrews_squeezer.toml", overrides=long)


def test_python_has_the_same_limits_and_a_long_chain_is_within_them():
    body, names = dc.Body(mass=1, inertia=1), [f"link{index}" for index in range(1000)]
    parents = dict(zip(names, ["ground", *names], strict=False))
    joints = {name: dc.Revolute(parent=parent, child=name) for name, parent in parents.items()}
    assert (
        len(dc.Mechanism(bodies=dict.fromkeys(names, body), joints=joints).topology().tree) == 1000
    )
    with pytest.raises(dc.InputError, match="bodies: has 1,001 entries"):
        dc.Mechanism(bodies=dict.fromkeys([*names, "more"], body), joints=joints)
    with pytest.raises(dc.InputError, match="joints: close 101 loops, and the limit is 100"):
        dc.Mechanism(bodies={"link0": body}, joints=dict.fromkeys(names[:102], joints["link0"]))
