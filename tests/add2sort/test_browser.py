"""A learner in a real browser: `add2sort start`, run, explore, answer, and come back later.

JupyterLab draws things before they work, and runs shortcuts a moment after the key. So each step
here waits for a sign that the page is ready for it.
"""

import contextlib
import re
import socket
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request

import pytest
from support.browser import CHROMIUM, chromium

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium on the PATH")
playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=120_000)
SETTINGS = {  # These put every cell, and the terminal's text, where the test can read them.
    "notebook-extension/tracker": '{"windowingMode": "none"}',
    "terminal-extension/plugin": '{"screenReaderMode": true}',
}


@pytest.fixture
def page(tmp_path, monkeypatch):
    for name in ("CONFIG_DIR", "DATA_DIR", "RUNTIME_DIR"):
        monkeypatch.setenv(f"JUPYTER_{name}", str(tmp_path / name))
    for plugin, setting in SETTINGS.items():
        file = tmp_path / f"CONFIG_DIR/lab/user-settings/@jupyterlab/{plugin}.jupyterlab-settings"
        file.parent.mkdir(parents=True)
        file.write_text(setting)
    with chromium() as browser:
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
        # Keep reading the log, since a full pipe would stop the server.
        threading.Thread(target=sys.stderr.writelines, args=[server.stderr], daemon=True).start()
        wait_until_listening(server, int(link[1].rpartition(":")[2]))
        page.goto(link[0])
        yield link[1]
        page.goto("about:blank")
    finally:
        server.terminate()
        server.wait()


def wait_until_listening(server, port):
    """Jupyter prints its link before it opens its port."""
    while server.poll() is None:
        with contextlib.suppress(ConnectionRefusedError):
            return socket.create_connection(("127.0.0.1", port)).close()
        time.sleep(0.05)
    pytest.fail("Jupyter ended before it opened its port")


def follow(page, text):
    """A link opens a tab only once JupyterLab has resolved it, which gives it a /files/ address."""
    resolved = page.locator("a[href*='/files/']:visible")
    page.get_by_role("link", name=text).and_(resolved).first.click()


def saving(page, url, text=""):
    """Within this context, the page has to save something with `text` in it to `url`."""

    def is_the_save(response):
        request = response.request
        return request.method == "PUT" and url in request.url and text in (request.post_data or "")

    return page.expect_response(is_the_save)


def run(cell):
    """Run a cell that has run before, and wait for its new number."""
    prompt = cell.locator(".jp-InputPrompt")
    expect(prompt).to_have_text(re.compile(r"\[\d+\]"))
    number = re.search(r"\d+", prompt.inner_text())[0]
    cell.locator(".cm-content").click()
    expect(cell).to_contain_class("jp-mod-active")
    cell.locator(".cm-content").press("Control+Enter")
    expect(prompt).to_have_text(re.compile(rf"\[(?!{number}\])\d+\]"))


@pytest.mark.slow
def test_a_first_hour_and_coming_back(page, tmp_path):
    mine, shown = tmp_path / "my-lessons", page.locator(".jp-MarkdownViewer:visible")
    with started(page, tmp_path) as address:
        with pytest.raises(urllib.error.HTTPError, match="403"):
            urllib.request.urlopen(f"{address}/api/contents")  # no token, no entry
        expect(shown).to_contain_text("Start with 00")
        follow(page, "01 · Vector add")
        run_explore_and_answer(page)

        with saving(page, "/api/contents/01_vector_add.ipynb"):
            page.keyboard.press("Control+s")
        expect(page.locator(".lm-TabBar-tab.jp-mod-dirty")).to_have_count(0)
        follow(page, "Contents")  # its tab has been open all along
        expect(shown).to_contain_text("1 of 4 passed")
        # The next visit restores the tabs as they were last saved.
        with saving(page, "/api/workspaces/", '"current":"markdownviewer-widget:reference/'):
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
        expect(page.locator(".xterm-accessibility-tree")).to_contain_text(re.compile(r"\S"))
        page.locator(".xterm-screen").click()
        expect(page.locator(".xterm-helper-textarea")).to_be_focused()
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
    page.get_by_role("slider").nth(1).press("ArrowRight")  # BLOCK, which is drawn after n
    expect(picture).to_have_attribute("alt", re.compile("n = 10, BLOCK = 8: 2 programs"))
    assert picture.get_attribute("src") != before

    cells = page.locator(".jp-CodeCell")
    answer = cells.filter(has_text="lane_counts = {")
    check = cells.filter(has_text='lesson.check("lane_counts"')
    rest = '"first offset of the last program": 768, "lanes masked off": 24'
    for programs, verdict in ((3, "Not yet. programs is not 3. That rounds down"), (4, "Passed.")):
        answer.locator(".cm-content").fill(f'lane_counts = {{"programs": {programs}, {rest}}}')
        run(answer)
        run(check)
        expect(check.locator(".jp-OutputArea")).to_contain_text(verdict)

    first, second = page.locator("summary").nth(0), page.locator("summary").nth(1)
    expect(page.get_by_text("Set the explorer to").first).to_be_hidden()
    first.click()
    expect(page.locator("details[open]")).to_contain_text("Set the explorer to")
    first.dblclick()
    expect(first).to_be_visible()  # and not the cell's source
    expect(second).to_be_visible()
    expect(second.locator("..")).not_to_have_attribute("open", "")


def colours(editor):
    """The colour in which each word first appears."""
    return editor.evaluate(
        """root => Object.fromEntries([...root.querySelectorAll("span")].reverse().map(
            span => [span.textContent, getComputedStyle(span).color]))"""
    )


@pytest.mark.slow
def test_a_cuda_cell_is_edited_as_cpp(page, tmp_path):
    with started(page, tmp_path):
        follow(page, "09 · ")
        expect(page.get_by_text("Python 3 (ipykernel) | Idle")).to_be_visible()
        cells = page.locator(".jp-CodeCell")
        imports, answer = cells.first, cells.filter(has_text="__global__ void cap(")
        check = cells.filter(has_text='lesson.check("CAP_KERNEL"')
        editor, numbers = answer.locator(".cm-content"), ".cm-lineNumbers .cm-gutterElement:visible"

        expect(answer.locator(numbers)).to_have_text(["1", "2", "3", "4"])
        expect(imports.locator(numbers)).to_have_count(0)
        in_prose = page.locator(".jp-MarkdownCell pre > code").filter(has_text="if (condition)")
        expect(in_prose.locator("span").first).to_have_text("if")

        editor.get_by_text("// your code here").click()
        page.keyboard.press("End")
        page.keyboard.type("\nint i = blockIdx.x * blockDim.x + threadIdx.x;\nif (i < n) {\n")
        page.keyboard.type("out[i] = min(x[i], limit);\nout[i] = 0;")
        page.keyboard.press("Control+/")
        page.keyboard.type("\n}")
        expect(editor).to_contain_text("// out[i] = 0;")
        assert editor.locator(".cm-line").all_text_contents()[2:] == [
            "  // your code here",
            "  int i = blockIdx.x * blockDim.x + threadIdx.x;",
            "  if (i < n) {",
            "    out[i] = min(x[i], limit);",
            "    // out[i] = 0;",
            "  }",
            "}",
        ]
        cpp, python = colours(editor), colours(imports.locator(".cm-content"))
        assert cpp["if"] == cpp["const"] == python["import"] != cpp["// your code here"]

        for cell in (imports, answer, check):
            cell.locator(".cm-content").click()
            expect(cell).to_contain_class("jp-mod-active")
            page.keyboard.press("Control+Enter")
            expect(cell.locator(".jp-InputPrompt")).to_have_text(re.compile(r"\[\d+\]"))
        expect(check.locator(".jp-OutputArea")).to_contain_text("Passed.")
        expect(check.locator(".jp-OutputArea")).not_to_contain_text("afresh")
        page.screenshot(path=tmp_path / "cuda_cell.png")

        # The first line decides, as it is typed.
        editor = check.locator(".cm-content")
        for first, lines, commented in (("%%cuda K", 1, "// x"), ("K", 0, "# x")):
            editor.fill(first)
            check = page.locator(".jp-CodeCell.jp-mod-active")
            editor = check.locator(".cm-content")
            expect(check.locator(numbers)).to_have_count(lines)
            page.keyboard.type("\nx")
            page.keyboard.press("Control+/")
            expect(editor.locator(".cm-line").last).to_have_text(re.compile(f"^{commented}$"))
