"""The system's Chromium, for the tests in a browser and for the screenshots."""

from contextlib import contextmanager
from shutil import which

CHROMIUM = which("chromium") or which("chromium-browser")


@contextmanager
def chromium():
    """A browser that makes no requests of its own."""
    from playwright.sync_api import sync_playwright  # the tests skip where it is not installed

    with sync_playwright() as driver:
        flags = ["--disable-background-networking", "--disable-component-update"]
        yield driver.chromium.launch(executable_path=CHROMIUM, args=flags)
