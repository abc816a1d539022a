"""The distribution's Chromium, headless, inside a throw-away host."""

import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager

from playwright.sync_api import Browser, Locator, Page, sync_playwright

from tests.support.hosts import SYSTEM_PATH, Host


@contextmanager
def browser_on(host: Host) -> Iterator[Browser]:
    chromium = shutil.which("chromium", path=SYSTEM_PATH)
    assert chromium, "these tests need chromium, which `make test-live` installs"
    launcher = host.write("chromium", f'#!/bin/sh\nexec nsenter --target={host.pid} --net {chromium} "$@"\n')
    launcher.chmod(0o755)
    with sync_playwright() as playwright, closing(playwright.chromium.launch(executable_path=launcher)) as browser:
        yield browser


def press(scope: Page | Locator, name: str) -> None:
    scope.get_by_role("button", name=name, exact=True).click()
