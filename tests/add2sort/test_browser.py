"""A learner in a real browser: `add2sort start`, run, explore, answer, and come back later."""

import contextlib
import re
import shutil
import subprocess
import sys
import urllib.error
import urllib.request

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium on the PATH")
playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=120_000)


@pytest.fixture
def page(tmp_path, monkeypatch):
    for name in ("CONFIG_DIR", "DATA_DIR", "RUNTIME_DIR"):
        monkeypatch.setenv(f"JUPYTER_{name}", str(tmp_path / name))
    settings = tmp_path / "CONFIG_DIR/lab/user-settings/@jupyterlab/notebook-extension"
    settings.mkdir(parents=True)  # keep every cell on the page, so that the test can find it
    (settings / "tracker.jupyterlab-settings").write_text('{"windowingMode": "none"}')
    with playwright.sync_playwright() as driver:
        flags = ["--disable-background-networking", "--disable-component-update"]
        browser = driver.chromium.launch(executable_path=CHROMIUM, args=flags)
        page = browser.new_page(viewport={"width": 1300, "height": 1000})
        page.set_default_timeout(120_000)
        yield page
        browser.close()


@contextlib.contextmanager
def started(page, folder):
    """Run `add2sort start` in `folder`, and follow the link that it prints."""
    quiet = ["--no-browser", "--port=0", "--LabApp.news_url=None"]
    command = [sys.executable, "-m", "add2sort", "start", "--", *quiet]
    server = subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True)
    try:
        links = (re.search(r"(http://127\.0\.0\.1:\d+)/\S*\?token=\w+", x) for x in server.stderr)
        link = next(filter(None, links))
        page.goto(link[0])
        yield link[1]
        page.goto("about:blank")
    finally:
        server.terminate()
        server.communicate()


def follow(page, text):
    page.get_by_role("link", name=text).locator("visible=true").first.click()


@pytest.mark.slow
def test_a_first_hour_and_coming_back(page, tmp_path):
    mine, shown = tmp_path / "my-lessons", page.locator(".jp-MarkdownViewer:visible")
    with started(page, tmp_path) as address:
        with pytest.raises(urllib.error.HTTPError, match="403"):
            urllib.request.urlopen(f"{address}/api/contents")  # no token, no entry
        expect(shown).to_contain_text("Start with 00")
        follow(page, "01 · Vector add")
        run_explore_and_answer(page)

        page.keyboard.press("Control+s")
        expect(page.locator(".lm-TabBar-tab.jp-mod-dirty")).to_have_count(0)
        follow(page, "Contents")  # its tab has been open all along
        expect(shown).to_contain_text("1 of 4 passed")
        follow(page, "glossary")
        expect(shown).to_contain_text("bank conflict")

    with started(page, mine):
        expect(shown).to_contain_text("Go on with 01")
        assert not (mine / "my-lessons").exists()
        follow(page, "01 · Vector add")
        explorer = page.locator(".jp-CodeCell").filter(has_text="figures.explore_lanes()")
        expect(explorer.locator(".jp-RenderedImage img")).to_be_visible()
        expect(explorer).not_to_contain_text("widget")
        expect(page.locator(".jp-MarkdownCell pre > code").first).to_have_css("white-space", "pre")

        page.get_by_role("button", name="New Launcher").last.click()
        page.locator(".jp-LauncherCard").filter(has_text="Terminal").click()
        page.locator(".xterm-screen").click()
        page.keyboard.type("command -v add2sort && touch from-the-terminal\n")
        expect(page.locator(".jp-DirListing")).to_contain_text("from-the-terminal")


def run_explore_and_answer(page):
    expect(page.get_by_text("Python 3 (ipykernel) | Idle")).to_be_visible()
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.get_by_text("Run All Cells", exact=True).click()
    expect(page.get_by_text("0 of 4 passed.")).to_be_attached()

    picture = page.locator(".widget-html img").first
    expect(picture).to_have_attribute("alt", re.compile("n = 10, BLOCK = 4: 3 programs"))
    before = picture.get_attribute("src")
    page.get_by_role("slider").last.press("ArrowRight")
    expect(picture).to_have_attribute("alt", re.compile("n = 10, BLOCK = 8: 2 programs"))
    assert picture.get_attribute("src") != before

    cells = page.locator(".jp-CodeCell")
    answer = cells.filter(has_text="lane_counts = {").locator(".cm-content")
    check = cells.filter(has_text='lesson.check("lane_counts"')
    rest = '"first offset of the last program": 768, "lanes masked off": 24'
    for programs, verdict in ((3, "Not yet. programs is not 3. That rounds down"), (4, "Passed.")):
        answer.fill(f'lane_counts = {{"programs": {programs}, {rest}}}')
        answer.press("Control+Enter")
        check.locator(".cm-content").press("Control+Enter")
        expect(check.locator(".jp-OutputArea")).to_contain_text(verdict)

    first, second = page.locator("summary").nth(0), page.locator("summary").nth(1)
    expect(page.get_by_text("Set the explorer to").first).to_be_hidden()
    first.click()
    expect(page.locator("details[open]")).to_contain_text("Set the explorer to")
    first.dblclick()
    expect(first).to_be_visible()  # and not the cell's source
    expect(second).to_be_visible()
    expect(second.locator("..")).not_to_have_attribute("open", "")
