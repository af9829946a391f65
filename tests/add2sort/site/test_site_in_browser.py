"""A reader in Chromium, on a site that is served from a subfolder, as GitHub Pages serves it.

The site has every page. Only lesson 01 and one problem are run, so only they have outputs.
"""

import functools
import http.server
import json
import os
import re
import subprocess
import sys
import threading
from urllib.parse import unquote, urljoin, urlsplit

import pytest
from add2sort.site import course
from bs4 import BeautifulSoup
from filelock import FileLock
from helpers import paths
from support.browser import CHROMIUM, chromium

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium on the PATH"),
]
playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=120_000)

URL = "https://github.com/ada/course"
LESSON, PROBLEM = "lessons/01_vector_add.html", "problems/merge.html"
DECK = "slides/01_vector_add.html"


@pytest.fixture(scope="module")
def site(tmp_path_factory, worker_id):
    """It is built once, for all of pytest's processes."""
    shared = tmp_path_factory.getbasetemp()
    shared = shared if worker_id == "master" else shared.parent
    out = shared / "served" / "course"
    with FileLock(shared / "site.lock"):
        if not out.exists():
            command = [sys.executable, "-m", "add2sort", "site", "--repository", URL, "--out", out]
            variables = os.environ | {"XDG_CACHE_HOME": str(shared / "cache")}
            subprocess.run([*command, "--only", "01", "merge"], env=variables, check=True)
    return out


@pytest.fixture(scope="module")
def address(site):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=site.parent)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/{site.name}/"
        server.shutdown()


@pytest.fixture
def page(site, address):
    """The test fails if a script fails, or a page asks for a file that the site does not have."""
    faults = []
    with chromium() as browser:
        page = browser.new_page(base_url=address, viewport={"width": 1400, "height": 900})
        page.set_default_timeout(120_000)
        page.on("pageerror", faults.append)
        page.on("response", lambda response: response.status >= 400 and faults.append(response))
        page.route(
            lambda url: not url.startswith((address, site.as_uri())),
            lambda route: (faults.append(route.request.url), route.abort()),
        )
        yield page
        browser.close()
    assert faults == []


def test_no_link_is_broken_and_every_picture_has_alt_text(site):
    pages = {file: BeautifulSoup(file.read_text(), "html.parser") for file in site.rglob("*.html")}
    anchors = {file: {tag["id"] for tag in soup.find_all(id=True)} for file, soup in pages.items()}
    assert {site / f"{c.page}.html" for c in course.chapters(paths.ROOT)} <= pages.keys()
    ours = {
        f"{site.as_uri()}/": site,
        f"{URL}/blob/HEAD/": paths.ROOT,
        "https://colab.research.google.com/github/ada/course/blob/colab/": site / "colab",
    }
    broken = []
    for file, soup in pages.items():
        links = [tag[name] for name in ("href", "src") for tag in soup.find_all(**{name: True})]
        for explorer in soup.find_all(class_="explorer"):
            links += [frame["src"] for frame in json.loads(explorer["data-frames"]) if frame["src"]]
        for link in (urljoin(file.as_uri(), link) for link in set(links)):
            if start := next((start for start in ours if link.startswith(start)), None):
                parts = urlsplit(link.removeprefix(start))
                target, anchor = ours[start] / unquote(parts.path), unquote(parts.fragment)
                if not target.exists() or anchor and anchor not in anchors.get(target, {anchor}):
                    broken.append((file.name, link))
            elif not link.startswith(("https://", "http://")):
                broken.append((file.name, link))
        assert [image for image in soup.find_all("img") if not image.get("alt")] == [], file
    assert broken == []


def test_from_the_first_page_to_a_lesson_and_the_glossary(page):
    page.goto("index.html")
    expect(page.locator(".first-page")).to_contain_text(f"git clone {URL}")
    expect(page.get_by_text("Race.", exact=False).first).to_be_visible()
    expect(page.locator("a.card")).to_have_count(len(course.chapters(paths.ROOT)))
    page.get_by_role("link", name="Start with lesson 00").click()
    page.locator("a.next-page").click()
    expect(page.locator("h1")).to_contain_text("01 · Vector add")
    badge = page.get_by_role("link", name="Open in Colab")
    expect(badge).to_have_attribute("href", re.compile("ada/course/blob/colab/01_vector_add.ipynb"))
    page.locator("a.term", has_text="mask").first.click()
    expect(page.locator("h2:target")).to_contain_text("mask")


def test_search_leads_to_a_section_and_gives_no_answer_away(page, address):
    page.goto(LESSON)
    page.get_by_placeholder("Search").fill("masked-off lane holds")
    page.keyboard.press("Enter")
    page.locator("#search").get_by_role("link", name="What a masked-off lane holds").click()
    expect(page).to_have_url(f"{address}{LESSON}#what-a-masked-off-lane-holds")

    page.goto(PROBLEM)
    expect(page.locator("details.solution")).to_contain_text("find_cuts")
    page.goto('search.html?q="find_cuts"')
    expect(page.locator("#search")).to_contain_text("No results")


@pytest.mark.parametrize(
    ("path", "kind"),
    [
        (LESSON, "hint"),
        (LESSON, "result"),
        (LESSON, "solution"),
        (PROBLEM, "solution"),
        ("lessons/00_your_gpu.html", "question"),
    ],
)
def test_an_answer_stays_folded_until_it_is_asked_for(page, path, kind):
    page.goto(path)
    fold = page.locator(f"details.{kind}").first
    answer = fold.locator("summary + *")
    expect(answer).to_be_attached()
    expect(answer).to_be_hidden()
    fold.locator("summary").click()
    expect(answer).to_be_visible()
    expect(page.locator("details[open]")).to_have_count(1)


def test_an_explorer_responds(page):
    page.goto(LESSON)
    explorer = page.locator(".explorer").first
    picture, slider = explorer.locator("img"), explorer.get_by_role("slider").first
    before = picture.get_attribute("src")
    slider.press("End")
    n = explorer.locator("output").first.inner_text()
    expect(picture).to_have_attribute("alt", re.compile(rf"\b{n}\b"))
    expect(picture).not_to_have_attribute("src", before)
    page.wait_for_function("image => image.naturalWidth > 0", arg=picture.element_handle())


def test_a_deck_works_from_the_disk_and_prints_a_page_for_each_slide(page, site):
    page.goto((site / DECK).as_uri())
    page.wait_for_selector(".reveal.ready")
    shown, kinds = page.locator("section.present"), []
    fits = "room => room.firstElementChild.offsetHeight <= room.clientHeight"
    count = page.locator(".slides > section").count()
    for number in range(1, count):
        page.keyboard.press("ArrowRight")
        expect(shown.locator("footer span").last).to_have_text(str(number + 1))
        assert shown.locator(".room").evaluate(fits), number
        kinds.append(shown.get_attribute("class").split())
    predictions = [number for number, kind in enumerate(kinds) if "predict" in kind]
    assert predictions and all("answer" in kinds[number + 1] for number in predictions)
    assert {"kernel", "figure", "points", "exercise"} <= {name for kind in kinds for name in kind}

    page.add_init_script("window.print = () => { window.askedToPrint = true; }")
    page.keyboard.press("Home")
    page.get_by_role("link", name="PDF").click()
    page.wait_for_function("window.askedToPrint")
    assert len(re.findall(rb"/Type /Page\b", page.pdf(prefer_css_page_size=True))) == count


def test_pages_fit_a_phone_and_its_menu_opens(page):
    page.set_viewport_size({"width": 360, "height": 740})
    for path in ("index.html", PROBLEM, "docs/benchmarks.html", "docs/glossary.html", LESSON):
        page.goto(path)
        page.locator("details").evaluate_all("folds => folds.forEach(fold => fold.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
        right = page.locator("article").evaluate("e => e.getBoundingClientRect().x + e.scrollWidth")
        assert right <= 360, path
    page.locator("header label[for=__navigation]").click()
    page.locator(".sidebar-tree").get_by_role("link", name="02 · Is it right?").click()
    expect(page.locator("h1")).to_contain_text("Is it right?")


@pytest.mark.parametrize(("theme", "is_dark"), [("light", False), ("dark", True)])
def test_code_can_be_read_in_both_themes(page, theme, is_dark):
    def brightness(selector, name):
        colour = page.locator(selector).first.evaluate(f"e => getComputedStyle(e).{name}")
        return sum(map(int, re.findall(r"\d+", colour)[:3])) / 3

    page.emulate_media(color_scheme=theme)
    page.goto(LESSON)
    ground = brightness(".cell .highlight", "backgroundColor")
    assert (ground < 128) == is_dark
    assert abs(brightness(".cell .highlight .n", "color") - ground) > 150
