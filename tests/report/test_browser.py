"""The reports in a real browser, which is offline."""

import dataclasses
import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from results import IMPACT, random_builds, two_loose_joints

import diffclear as dc
from diffclear.identification.result import Difference

pytestmark = pytest.mark.slow

MARKUP = "</script><img src=x onerror='ran=1'><script>ran=1</script>{{ 7*7 }}"
NAMES = ("مفصل الكوع", "肘関節", MARKUP)
DRAWN = "() => document.querySelector('.chart').data.map(line => [line.x, line.y])"


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
    if program is None:
        pytest.skip("needs chromium or google-chrome on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, args=["--disable-background-networking"]
        )


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    result = two_loose_joints(*NAMES, units={f"sensors.{MARKUP}": ("<b>V</b>", 1.0)})
    result = dataclasses.replace(result, findings=(Difference(MARKUP),))
    texts = {"title": MARKUP, "details": {MARKUP: MARKUP}, "config": MARKUP}
    dc.write_report(result, folder / "fit.html", **texts)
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


def drag(page, start, stop):
    """Drag across the first plot from one time to another, and wait for it to be redrawn."""
    area = page.locator(".chart .nsewdrag").first
    area.scroll_into_view_if_needed()
    box, (low, high) = area.bounding_box(), shown_range(page)
    first, last = (box["x"] + box["width"] * (time - low) / (high - low) for time in (start, stop))
    page.mouse.move(first, box["y"] + 40)
    page.mouse.down()
    page.mouse.move(last, box["y"] + 42, steps=4)
    page.mouse.up()
    page.wait_for_timeout(500)  # A second press within 300 ms would make a double click.


def shown_range(page):
    return page.evaluate("() => document.querySelector('.chart').layout.xaxis.range")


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
    assert page.locator(".chart .scatterlayer .trace").first.locator(".point").count() >= 35
    page.locator(".chart .nsewdrag").first.dblclick()
    page.wait_for_timeout(500)
    assert shown_range(page) == [0, 2]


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
        assert page.locator(".chart .ytitle").text_content() == "<b>V</b>"


@pytest.mark.parametrize("has_scripts", [True, False])
def test_print_and_a_reader_without_scripts_get_the_still_plot(opened, has_scripts):
    page = opened("fit.html", java_script_enabled=has_scripts)
    assert page.locator(".signal img").is_visible() != has_scripts
    page.emulate_media(media="print")
    assert page.locator(".signal img").is_visible()
    assert not page.locator(".chart").is_visible()
