"""Reports as a browser shows them."""

import contextlib
import os
import shlex
import shutil

import pytest
from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium")
QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
QUIET += ["--disable-component-update", "--disable-sync"]

pytestmark = pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="chromium is not installed")


@pytest.fixture(scope="module")
def browser():
    assert CHROMIUM, "chromium is not installed"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)


@contextlib.contextmanager
def opened(browser, path, width=1200):
    page, trouble = browser.new_page(viewport={"width": width, "height": 900}), []
    page.on("console", lambda message: message.type in ("error", "warning") and trouble.append(message.text))
    page.on("pageerror", trouble.append)
    page.on("request", lambda request: request.url != path.as_uri() and trouble.append(request.url))
    page.goto(path.as_uri())
    page.wait_for_selector("body[data-drawn]", timeout=90_000)
    yield page
    page.close()
    assert trouble == []


@pytest.mark.parametrize(("name", "count"), [("graph", 5), ("stack", 4), ("fixed", 1), ("many targets", 4)])
def test_every_chart_is_drawn_offline_and_fits_a_phone(browser, run, name, count):
    with opened(browser, run(name)[1], 390) as page:
        charts = page.locator(".chart").all()
        assert len(charts) == count
        for chart in charts:
            assert chart.locator(".cartesianlayer .trace path[d^=M]").count() > 0
        assert page.locator(".drawing .output").count() > 0
        assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_the_forecast_zooms_and_changes_step(browser, run):
    with opened(browser, run("graph")[1]) as page:
        chart = page.locator(".chart").first

        def shown():
            return chart.evaluate(
                "c => [c.layout.xaxis.range, c.layout.yaxis.range, c.data[1].y.indexOf(c.data[1].y.find(Boolean))]"
            )

        before, box = shown(), chart.bounding_box()
        page.mouse.move(box["x"] + 400, box["y"] + 150)
        page.mouse.down()
        page.mouse.move(box["x"] + 440, box["y"] + 150, steps=3)
        page.mouse.up()
        page.select_option("select", label="outlet_temp, 1 row ahead")
        page.wait_for_selector(".chart .trace")
        after = shown()
        assert before[0][0] < after[0][0] < after[0][1] < before[0][1]
        assert after[1][1] - after[1][0] < before[1][1] - before[1][0]
        assert (before[2], after[2]) == (3, 1)


def test_names_stay_text(browser, run):
    result, path = run("awkward")
    names, file = result.summary.targets, result.task.data.series[0].source
    with opened(browser, path) as page:
        assert all(name in page.inner_text(".facts") for name in names)
        assert page.locator("main img, .facts i, .facts b, .drawing i, .drawing b").count() == 0
        assert page.locator("option").first.inner_text() == "</script><b>x, 1 row ahead"
        assert file in shlex.split(page.inner_text("pre"))
        hover = "(chart, pointNumber) => Plotly.Fx.hover(chart, [{curveNumber: 0, pointNumber}])"
        chart, seen = page.locator(".chart").nth(1), set()
        for point in range(len(names)):
            chart.evaluate(hover, point)
            page.wait_for_timeout(60)  # Plotly draws at most one hover label in 50 ms
            seen |= set(chart.locator(".hovertext .line").all_text_contents())
        assert set(names) <= seen
