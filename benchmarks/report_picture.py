"""Photograph the top of a report, for the README.

python benchmarks/report_picture.py runs/compare-1/report.html docs/report.png
"""

import io
import shutil
from pathlib import Path

import typer
from PIL import Image
from playwright.sync_api import sync_playwright

NO_CALLS_HOME = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


def main(report: Path, picture: Path, tables: int = 2) -> None:
    """The picture ends below that many tables."""
    with sync_playwright() as playwright:
        chromium = shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=chromium, args=NO_CALLS_HOME)
        page = browser.new_page(viewport={"width": 1104, "height": 800}, device_scale_factor=1.5)
        page.goto(report.resolve().as_uri())
        last = page.locator("table").nth(tables - 1).bounding_box()
        top = {"x": 0, "y": 0, "width": 1104, "height": last["y"] + last["height"] + 6}
        screenshot = Image.open(io.BytesIO(page.screenshot(full_page=True, clip=top)))
    screenshot.convert("RGB").quantize(128).save(picture, optimize=True)
    print(f"{picture}: {picture.stat().st_size / 1000:.0f} KB")


if __name__ == "__main__":
    typer.run(main)
