"""Take docs/site.png: four views of a site that `add2sort site` has built.

    uv run python tests/site_screenshots.py my-site

It needs Chromium on the PATH, and a site in which lessons 01 and 09 were run.
"""

import io
import sys
from pathlib import Path

from helpers import paths
from PIL import Image, ImageOps
from support.browser import chromium

WIDE, PHONE, GAP = (1280, 800), (390, 800), 24
LESSON, DECK = "lessons/01_vector_add.html", "slides/09_cuda_cpp.html"


def show_the_explorer(page):
    page.locator(".explorer").first.evaluate("e => e.scrollIntoView({block: 'center'})")


def show_a_figure(page):
    page.wait_for_selector(".reveal.ready")
    while not page.locator("section.present.figure").count():
        page.keyboard.press("ArrowRight")


def photograph(browser, file, size, theme="light", prepare=None):
    viewport = {"width": size[0], "height": size[1]}
    page = browser.new_page(viewport=viewport, color_scheme=theme, reduced_motion="reduce")
    page.goto(file.resolve().as_uri())
    if prepare:
        prepare(page)
    page.wait_for_timeout(1500)
    return ImageOps.expand(Image.open(io.BytesIO(page.screenshot())).convert("RGB"), 1, "grey")


def main(site):
    with chromium() as browser:
        shots = [
            photograph(browser, site / "index.html", WIDE),
            photograph(browser, site / LESSON, WIDE, "dark", show_the_explorer),
            photograph(browser, site / DECK, WIDE, prepare=show_a_figure),
            photograph(browser, site / LESSON, PHONE),
        ]
    width, height = (side + GAP for side in WIDE)
    sheet = Image.new("RGB", (2 * width, 2 * height), "white")
    for number, shot in enumerate(shots):
        row, column = divmod(number, 2)
        sheet.paste(shot, (column * width + (width - shot.width) // 2, row * height + GAP // 2))
    small = sheet.quantize(256, Image.Quantize.FASTOCTREE)
    small.save(paths.ROOT / "docs" / "site.png", optimize=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
