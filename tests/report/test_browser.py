"""The reports in a real browser, which is offline."""

import dataclasses
import itertools
import shutil

import matplotlib.image
import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from results import IMPACT, random_builds, two_loose_joints

import diffclear as dc
from diffclear.identification.result import Difference

pytestmark = pytest.mark.slow

MARKUP = "</script><img src=x onerror='ran=1'><script>ran=1</script>{{ 7*7 }}"
NAMES = ("مفصل الكوع", "肘関節", MARKUP)
DRAWN = "() => Object.values(document.querySelector('.chart').view.lines).map(l => [l.x, l.y])"


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
    if program is None:
        pytest.skip("needs chromium or google-chrome on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, args=["--disable-background-networking"]
        )


def awkward_record():
    """A tiny signal on a clock that began in 1970, of which the model loses the middle."""
    result = two_loose_joints(samples=2001)
    curves = result.curves["run"]
    model = 1e-7 * curves.fitted["gyro"]
    model[800:1000] = np.nan
    measured = {"gyro": 1e-7 * curves.recording.signals["gyro"]}
    recording = dc.Recording(curves.recording.times + 1.7e9, measured)
    curves = curves._replace(recording=recording, fitted={"gyro": model})
    return dataclasses.replace(result, curves={"run": curves})


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    result = two_loose_joints(*NAMES, units={f"sensors.{MARKUP}": ("<b>V</b>", 1.0)})
    result = dataclasses.replace(result, findings=(Difference(MARKUP),))
    texts = {"title": MARKUP, "details": {MARKUP: MARKUP}, "config": MARKUP}
    dc.write_report(result, folder / "fit.html", **texts)
    dc.write_report(awkward_record(), folder / "awkward.html")
    table = random_builds(lambda a, b: a + 2 * b, 40, keys=NAMES[1:], name=f"{MARKUP}.final")
    dc.write_report(
        dc.tolerance_study(table, {f"{MARKUP}.final": 2.5}), folder / "study.html", **texts
    )
    return folder


@pytest.fixture
def opened(browser, reports):
    """Opens a report, and at the end requires that it fetched nothing and raised no error."""
    faults, contexts = [], []

    def open_report(name, width=1280, **options):
        size = {"width": width, "height": 900}
        contexts.append(browser.new_context(viewport=size, offline=True, **options))
        page, address = contexts[-1].new_page(), (reports / name).as_uri()
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("console", lambda line: line.type == "error" and faults.append(line.text))
        page.on("request", lambda r: r.url.startswith((address, "data:")) or faults.append(r.url))
        page.goto(address)
        return page

    yield open_report
    for context in contexts:
        context.close()
    assert faults == []


def places(page, *times):
    """Return the points of the screen at which the first plot shows these times."""
    area = page.locator(".chart .area").first
    area.scroll_into_view_if_needed()
    box = area.bounding_box()
    low, high = shown_range(page)
    shares = [(time - low) / (high - low) for time in times]
    return [{"x": box["x"] + box["width"] * share, "y": box["y"] + 40} for share in shares]


def drag(page, start, stop):
    first, last = places(page, start, stop)
    page.mouse.move(**first)
    page.mouse.down()
    page.mouse.move(**last, steps=4)
    page.mouse.up()


def swipe(page, first, last):
    """Move a finger from one point of the screen to another."""
    session = page.context.new_cdp_session(page)
    session.send("Input.dispatchTouchEvent", {"type": "touchStart", "touchPoints": [first]})
    for share in (0.25, 0.5, 0.75, 1):
        point = {axis: first[axis] + share * (last[axis] - first[axis]) for axis in "xy"}
        session.send("Input.dispatchTouchEvent", {"type": "touchMove", "touchPoints": [point]})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def shown_range(page):
    return page.evaluate("() => document.querySelector('.chart').view.range")


def labels(page, kind):
    page.locator(f".chart .{kind}").first.wait_for(state="attached")
    return page.locator(f".chart .{kind}").all_text_contents()


def test_dragging_zooms_down_to_the_samples_of_one_impact(opened):
    page = opened("fit.html")
    (times, measured), *_ = page.evaluate(DRAWN)
    assert len(times) <= 2000
    assert max(measured) > 2.8  # The overview has the spike.
    drag(page, IMPACT - 0.05, IMPACT + 0.05)
    drag(page, IMPACT - 0.002, IMPACT + 0.002)
    assert shown_range(page) == pytest.approx([IMPACT - 0.002, IMPACT + 0.002], abs=3e-4)
    (times, measured), (_, model), (_, residual) = np.array(page.evaluate(DRAWN))
    np.testing.assert_allclose(np.diff(times), 1e-4)
    np.testing.assert_allclose(
        model, np.sin(5 * times) + 3 * (abs(times - IMPACT) < 1.5e-4), atol=1e-6
    )
    np.testing.assert_allclose(measured - model, residual, atol=1e-6)
    assert page.locator(".chart .measured circle").count() >= 35
    page.locator(".chart").dblclick()
    assert shown_range(page) == [0, 2]


def test_a_finger_zooms_and_returns_and_can_still_scroll(opened):
    page = opened("fit.html", 400, has_touch=True, is_mobile=True)
    swipe(page, *places(page, 1.5, 0.5))
    assert shown_range(page) == pytest.approx([0.5, 1.5], abs=0.02)
    (middle,) = places(page, 1.0)
    page.touchscreen.tap(**middle)
    assert page.locator(".readout").is_visible()
    page.touchscreen.tap(**middle)
    assert shown_range(page) == [0, 2]
    before = page.evaluate("() => scrollY")
    swipe(page, middle, {"x": middle["x"] + 20, "y": middle["y"] + 150})
    page.wait_for_timeout(300)
    assert page.evaluate("() => scrollY") < before
    assert shown_range(page) == [0, 2]


def test_the_buttons_zoom_and_pan_within_the_record(opened):
    page = opened("fit.html")
    for button, expected in [
        ("Zoom in", [0.5, 1.5]),
        ("Later", [1, 2]),
        ("Later", [1, 2]),
        ("Earlier", [0.5, 1.5]),
        ("Zoom out", [0, 2]),
        ("Zoom out", [0, 2]),
    ]:
        page.get_by_role("button", name=button).click()
        assert shown_range(page) == expected


def test_hovering_reads_a_sample_in_the_users_unit(opened):
    page = opened("fit.html")
    page.get_by_text("Sharpest change").click()
    page.mouse.move(**places(page, IMPACT)[0])
    time, _, model, _ = page.locator(".readout").inner_text().splitlines()
    assert time == f"{IMPACT} s"
    assert model == f"model {np.sin(5 * IMPACT) + 3:.5f} <b>V</b>"


def test_the_view_is_saved_as_a_picture(opened):
    page = opened("fit.html")
    with page.expect_download() as download:
        page.get_by_text("Save as PNG").click()
    pixels = matplotlib.image.imread(download.value.path())
    assert pixels.shape[1] == 2 * page.locator(".chart").bounding_box()["width"]
    is_red = (pixels[..., 0] > 0.7) & (pixels[..., 2] < 0.3)
    assert is_red.sum() > 1000


def test_ticks_are_round_numbers(opened):
    page = opened("fit.html")
    assert labels(page, "time-tick") == [f"{0.2 * tick:.1f}" for tick in range(11)]


@pytest.mark.parametrize("width", [1280, 400])
def test_long_labels_keep_apart_and_a_lost_stretch_is_a_gap(opened, width):
    page = opened("awkward.html", width)
    assert any(label.endswith("10⁻⁷") for label in labels(page, "value-tick"))
    assert page.locator(".chart .model path").get_attribute("d").count("M") == 2
    page.get_by_text("Sharpest change").click()
    times = labels(page, "time-tick")
    assert len(set(times)) == len(times) > 0
    boxes = [tick.bounding_box() for tick in page.locator(".chart .time-tick").all()]
    assert all(a["x"] + a["width"] < b["x"] for a, b in itertools.pairwise(boxes))


def test_on_a_phone_a_button_finds_the_impact(opened):
    page = opened("fit.html", 400)
    page.get_by_text("Sharpest change").click()
    low, high = shown_range(page)
    assert low < IMPACT < high < low + 0.01


@pytest.mark.parametrize("name", ["fit.html", "study.html"])
@pytest.mark.parametrize("width", [1280, 400])
def test_users_text_stays_text_and_within_the_page(opened, name, width):
    page = opened(name, width)
    assert page.evaluate("() => window.ran") is None
    assert page.locator("h1").inner_text() == MARKUP
    captions = " ".join(page.locator("figcaption, h2").all_inner_texts())
    assert MARKUP in captions.replace("\u200e", "")
    assert NAMES[1] in page.locator("body").inner_text()
    assert page.locator("img:not([src^='data:'])").count() == 0
    assert page.evaluate("() => [...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("() => document.documentElement.scrollWidth") == width
    if name == "fit.html":
        assert labels(page, "unit") == ["<b>V</b>"] * 2


@pytest.mark.parametrize("has_scripts", [True, False])
def test_print_and_a_reader_without_scripts_get_the_still_plot(opened, has_scripts):
    page = opened("fit.html", java_script_enabled=has_scripts)
    assert page.locator(".signal img").is_visible() != has_scripts
    page.emulate_media(media="print")
    assert page.locator(".signal img").is_visible()
    assert not page.locator(".chart").is_visible()
