"""The distribution's Chromium, headless, inside a throw-away host."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

from playwright.sync_api import Browser, ConsoleMessage, Locator, Page, Route, expect, sync_playwright

from tests.support.hosts import SYSTEM_PATH, Host

expect.set_options(timeout=20_000)


@contextmanager
def browser_on(host: Host) -> Iterator[Browser]:
    chromium = shutil.which("chromium", path=SYSTEM_PATH)
    assert chromium, "these tests need chromium, which `make test-live` installs"
    launcher = host.write("chromium", f'#!/bin/sh\nexec nsenter --target={host.pid} --net {chromium} "$@"\n')
    launcher.chmod(0o755)
    with sync_playwright() as playwright, closing(playwright.chromium.launch(executable_path=launcher)) as browser:
        yield browser


@contextmanager
def visiting(host: Host) -> Iterator[Callable[..., Page]]:
    """Gives what opens a URL in a new profile. A script's error or a breach of the content policy fails the test."""
    complaints = []

    def note(message: ConsoleMessage) -> None:
        # Refusals are part of many tests.
        if "Failed to load resource" not in message.text:
            complaints.append(message.text)

    def visit(url: str, **options: Any) -> Page:
        profile = browser.new_context(**options)
        profile.on("weberror", lambda error: complaints.append(str(error.error)))
        profile.on("console", note)
        page = profile.new_page()
        page.goto(url)
        return page

    with browser_on(host) as browser:
        yield visit
    assert complaints == []


def press(scope: Page | Locator, name: str) -> None:
    scope.get_by_role("button", name=name, exact=True).click()


def follow(link: Locator) -> None:
    with link.page.expect_navigation():
        link.click()


def hold_requests(page: Page, is_held: Callable[[str, str], bool]) -> list[Route]:
    """Keeps back requests by their method and URL, as a slow line would. Gives the list to which they are added."""
    held: list[Route] = []

    def sort_out(route: Route) -> None:
        if is_held(route.request.method, route.request.url):
            held.append(route)
        else:
            route.continue_()

    page.route("**/api/v1/**", sort_out)
    return held
