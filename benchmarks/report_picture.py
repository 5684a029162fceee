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


def main(report: Path, picture: Path, height: int = 645) -> None:
    with sync_playwright() as playwright:
        chromium = shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=chromium, args=NO_CALLS_HOME)
        page = browser.new_page(viewport={"width": 1104, "height": height}, device_scale_factor=1.5)
        page.goto(report.resolve().as_uri())
        screenshot = Image.open(io.BytesIO(page.screenshot()))
    screenshot.convert("RGB").quantize(128).save(picture, optimize=True)
    print(f"{picture}: {picture.stat().st_size / 1000:.0f} KB")


if __name__ == "__main__":
    typer.run(main)
