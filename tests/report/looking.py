"""What any report must look like in a real browser: on a desktop, on a phone and on paper."""

import shutil
import subprocess

import pytest

DESKTOP, SMALL_DESKTOP, PHONE = 1200, 930, 390
SMALLEST_PIXELS = 9

_CUT_OFF = """() => [...document.querySelectorAll("th, td")].filter(cell => {
    const box = cell.getBoundingClientRect()
    const frame = cell.closest(".scroll").getBoundingClientRect()
    return box.width && (box.right > frame.right + 1 || cell.scrollWidth > cell.clientWidth + 1)
}).map(cell => cell.textContent)"""
_SMALLEST_TEXT = """() => [...document.querySelectorAll("figure")].flatMap(figure => {
    const sizes = [...figure.querySelectorAll("text")].map(text => parseFloat(text.style.fontSize))
    return [...figure.querySelectorAll(".tiles > svg")].map(tile =>
        Math.min(...sizes) * tile.getScreenCTM().a * Boolean(tile.getBBox().width))
})"""


def check_page(browser, report, scratch, opens_with_table=True):
    page, requests, complaints = browser.new_page(offline=True), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(report.as_uri(), timeout=120_000)
    for width in (DESKTOP, SMALL_DESKTOP, PHONE):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate(_CUT_OFF) == []
        assert min(page.evaluate(_SMALLEST_TEXT)) >= SMALLEST_PIXELS
        assert not opens_with_table or page.locator("table").first.bounding_box()["y"] < 700
    assert (requests, complaints) == ([report.as_uri()], [])
    headings = page.locator("h2, h3").all_inner_texts()
    page.pdf(path=scratch / "report.pdf", format="A4")
    page.close()
    assert not set(last_lines(scratch / "report.pdf")) & set(headings)


def last_lines(pdf):
    if not shutil.which("pdftotext"):
        pytest.skip("needs pdftotext on the PATH")
    text = subprocess.check_output(["pdftotext", "-layout", pdf, "-"], text=True)
    return [page.strip().splitlines()[-1].strip() for page in text.split("\f")[:-1]]
