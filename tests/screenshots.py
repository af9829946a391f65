"""Take the README's screenshots, of the learner's lessons as they run in JupyterLab.

    uv run python tests/screenshots.py

It needs Chromium on the PATH, and no GPU. Run it when one of the cells in `SHOTS` looks different.
"""

import io
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nbformat
from helpers import paths
from PIL import Image
from playwright.sync_api import expect
from support.browser import chromium

# By picture: the lesson, and text from the first and from the last cell to show.
SHOTS = {
    "lesson.png": ("01_vector_add", "That was a real Triton kernel.", "helpers.trace(add_with"),
    "race.png": ("09_cuda_cpp", "%%cuda SWAP_KERNEL", ".swap_ends[1, 64]"),
}
SETTINGS = {  # Draw the cells that are out of view, and cover none of them with a question.
    "notebook-extension/tracker": '{"windowingMode": "none"}',
    "apputils-extension/notification": '{"fetchNews": "false", "checkForUpdates": false}',
}


def shorten(path, first, last):
    """Keep the lesson as far as the last cell to show. Return the numbers of the two cells."""
    notebook = nbformat.read(path, 4)
    start, end = (
        next(i for i, cell in enumerate(notebook.cells) if text in cell.source)
        for text in (first, last)
    )
    del notebook.cells[end + 1 :]
    nbformat.write(notebook, path)
    return start, end


def photograph(page, start, end):
    """Run all cells, and return a picture of those from `start` to `end`."""
    cells = page.locator(".jp-Notebook:visible .jp-Cell")
    expect(page.locator("#jp-main-statusbar")).to_contain_text("Idle")
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.get_by_text("Run All Cells", exact=True).click()
    expect(cells.nth(end).locator(".jp-OutputArea img")).to_be_attached()
    cells.locator(".cm-content:visible").first.click()  # so that no cell in the picture is selected
    cells.nth(end).scroll_into_view_if_needed()
    page.wait_for_timeout(2000)
    top, bottom = cells.nth(start).bounding_box(), cells.nth(end).bounding_box()
    png = page.screenshot(clip=top | {"height": bottom["y"] + bottom["height"] - top["y"]})
    return Image.open(io.BytesIO(png)).convert("RGB")


def main(folder):
    os.environ.update(
        {f"JUPYTER_{kind}_DIR": str(folder / kind) for kind in ("CONFIG", "DATA", "RUNTIME")}
    )
    for plugin, setting in SETTINGS.items():
        file = folder / f"CONFIG/lab/user-settings/@jupyterlab/{plugin}.jupyterlab-settings"
        file.parent.mkdir(parents=True)
        file.write_text(setting)
    command = [sys.executable, "-m", "add2sort", "start", folder / "lessons", "--", "--no-browser"]
    server = subprocess.Popen([*command, "--port=0"])
    try:
        while not list(folder.glob("RUNTIME/jpserver-*.html")):
            assert server.poll() is None, "JupyterLab did not start"
            time.sleep(1)
        time.sleep(3)  # Jupyter writes that file before it opens its port
        info = json.loads(next(folder.glob("RUNTIME/jpserver-*.json")).read_text())
        with chromium() as browser:
            for name, (lesson, *texts) in SHOTS.items():
                shown = shorten(folder / "lessons" / f"{lesson}.ipynb", *texts)
                size = {"width": 1230, "height": 1400}
                page = browser.new_page(viewport=size, device_scale_factor=1.5)
                page.set_default_timeout(300_000)
                page.goto(f"{info['url']}lab/tree/{lesson}.ipynb?reset&token={info['token']}")
                picture = photograph(page, *shown).quantize(256, Image.Quantize.FASTOCTREE)
                picture.save(paths.ROOT / "docs" / name, optimize=True)
                page.close()
    finally:
        server.terminate()
        server.wait()


if __name__ == "__main__":
    expect.set_options(timeout=300_000)
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
