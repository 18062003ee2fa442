"""The release's configs, documented names and commands mean what they did."""

import re

import pytest
from release import snapshots
from release.snapshots import DATA, stored

import diffclear as dc

CONFIGS = stored("configs.json")
NAMES = stored("names.json")
REMOVED = {"ToleranceStudy": ["doubts="], "FitResult": ["differences=", "omissions="]} | {
    estimator: [setting for setting in NAMES[estimator]["keyword_only"] if setting != "runs="]
    for estimator in ("SingleShooting", "MultipleShooting", "SyntheticLikelihood")
}
"""The parameters that have gone. CHANGELOG.md tells users what to do about each."""
REMOVED_NAMES = {"CustomFriction", "CustomJoint", "worm"}


@pytest.mark.parametrize("name", CONFIGS)
def test_a_shipped_config_gives_the_numbers_that_it_states(name):
    then, now = CONFIGS[name], snapshots.config_numbers(DATA / "configs" / name)
    values = {key: now["values"].get(key) for key in then["values"]}
    assert values == pytest.approx(then["values"], rel=1e-12, abs=0)
    assert list(now["bounds"]) == list(then["bounds"])
    for key, bounds in then["bounds"].items():
        assert now["bounds"][key] == pytest.approx(bounds, rel=1e-12, abs=0), key
    assert now["initial_state"] == then["initial_state"]
    assert now["times"] == pytest.approx(then["times"])


def accepts_the_same_calls(then, now):
    def kept(old, new):
        return new in (old, f"{old}=")

    def listed(signature, *kinds):
        return [name for kind in kinds for name in signature.get(kind, [])]

    by_position = ("positional_only", "positional_or_keyword")
    by_name = ("positional_or_keyword", "keyword_only")
    every = (*by_position, "keyword_only")
    old, new = listed(then, *by_position), listed(now, *by_position)
    return (
        len(new) >= len(old)
        and all(map(kept, old, new))
        and all(any(kept(a, b) for b in listed(now, *by_name)) for a in listed(then, *by_name))
        and all("=" in name or name in listed(then, *every) for name in listed(now, *every))
        and all(kind in now for kind in ("var_positional", "var_keyword") if kind in then)
    )


@pytest.mark.parametrize(
    ("changed", "allowed"),
    [
        (lambda a, b=1, d=3, *, c=2, e=4: None, True),
        (lambda a=0, b=1, c=2: None, True),
        (lambda a, b=1: None, False),
        (lambda a, d=3, b=1, *, c=2: None, False),
        (lambda a, b=5, *, c=2: None, True),
        (lambda a, *, b=1, c=2: None, False),
        (lambda a, /, b=1, *, c=2: None, False),
        (lambda a, b=1, *, c=2, d: None, False),
    ],
    ids=["added", "relaxed", "removed", "moved", "default", "by name", "by place", "required"],
)
def test_only_additions_count_as_the_same_signature(changed, allowed):
    then = snapshots.signature(lambda a, b=1, *, c=2: None)
    assert accepts_the_same_calls(then, snapshots.signature(changed)) == allowed


def test_every_documented_name_is_still_there_and_accepts_the_same_calls():
    broken = {}
    for name, then in NAMES.items():
        if name in REMOVED_NAMES:
            continue
        now = snapshots.public_signature(name)
        gone = REMOVED.get(name, ())
        kept = {kind: [p for p in names if p not in gone] for kind, names in (then or {}).items()}
        if then is not None and not accepts_the_same_calls(kept, now or {}):
            broken[name] = then, now
    assert broken == {}


def test_the_parts_of_results_have_their_attributes():
    now = snapshots.result_attributes()
    for name, attributes in stored("attributes.json").items():
        assert set(attributes) <= set(now[name]), name


def test_errors_are_caught_as_they_were():
    assert issubclass(dc.InputError, ValueError)
    assert issubclass(dc.ComputationError, RuntimeError)
    error = dc.InputError("problem", "key", "file")
    assert (error.problem, error.key, error.file) == ("problem", "key", "file")


def is_given_the_same_way(then, now):
    return (
        now["required"] <= then["required"]
        and (then["required"] or now["default"] == then["default"])
        and now["repeatable"] >= then["repeatable"]
        and now["switch"] == then["switch"]
    )


@pytest.mark.parametrize("command", stored("commands.json"))
def test_a_command_takes_the_same_arguments_and_flags(command):
    then, now = stored("commands.json")[command], snapshots.commands()[command]
    assert len(now["arguments"]) >= len(then["arguments"])
    assert all(map(is_given_the_same_way, then["arguments"], now["arguments"]))
    for flag, described in then["flags"].items():
        assert is_given_the_same_way(described, now["flags"][flag]), flag
    added = [described for flag, described in now["flags"].items() if flag not in then["flags"]]
    assert not any(
        argument["required"] for argument in added + now["arguments"][len(then["arguments"]) :]
    )


@pytest.mark.parametrize("command", ["simulate", "fit", "sweep"])
def test_a_command_offers_the_same_devices(command):
    (line,) = re.findall(r"--device +(\S+)", snapshots.run_command(f"{command} --help", DATA))
    assert {"cpu", "gpu"} <= set(re.findall(r"\w+", line))
