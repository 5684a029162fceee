import shutil

import pytest
from playwright.sync_api import sync_playwright

from hyperderm.report import write_report
from report.fabricated import fabricate, tree_of

NO_CALLS_HOME = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


def test_a_large_report_fits_the_window_and_asks_for_nothing(tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    sites = ["<script>document.title='run'</script>", *(f"clinic {n}" for n in range(49))]
    run = fabricate(tmp_path, tree_of(114), sites, images=1000)
    write_report(run)
    requests, complaints = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=NO_CALLS_HOME)
        page = browser.new_page(viewport={"width": 1000, "height": 700}, offline=True)
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(run.report.as_uri(), timeout=120_000)

        assert page.evaluate("document.documentElement.scrollWidth") <= 1000
        assert page.locator("table").first.bounding_box()["y"] < 400
        assert page.locator("th", has_text=sites[0]).first.inner_text() == sites[0]
        widths = [svg.bounding_box()["width"] for svg in page.locator("figure svg").all()]
    assert len(widths) == 4
    assert min(widths) > 800
    assert requests == [run.report.as_uri()]
    assert not complaints
