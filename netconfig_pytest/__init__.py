"""The pytest plugin: `netconfig_link` gives a test a link of its own.

The plugin is a package of its own, so that a test run that does not use the fixture imports nothing of `netconfig`.
"""

from __future__ import annotations

from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    import os
    from collections.abc import Generator, Iterator, Sequence

    from netconfig import Run


class LinkFactory:
    """Gives a test its links. The fixture `netconfig_link` is one of these."""

    def __init__(self) -> None:
        self._open = ExitStack()
        self._runs: list[tuple[Run, bool]] = []

    def __call__(
        self,
        link: str | Sequence[str],
        *,
        to: str | int = "any",
        report: str | os.PathLike[str] | None = None,
        strict: bool = False,
        tolerance: str | None = None,
    ) -> Run:
        """Put the sockets and processes that the test makes from now on through a link, until the test ends.

        A second call ends the first link. With `strict`, a link that was degraded or matched nothing fails the test.
        """
        import netconfig

        self._end()
        run = self._open.enter_context(netconfig.Client().own_link(link, to=to, report=report, tolerance=tolerance))
        self._runs.append((run, strict))
        return run

    def _end(self) -> None:
        self._open.close()

    def _conclude(self) -> tuple[str, list[str]]:
        """End the link. Return the links' reports as text, and the reasons to fail the test."""
        from netconfig import NetconfigError
        from netconfig.api.render import link_name, link_rows

        lines, faults = [], []
        try:
            self._end()
        except NetconfigError as error:
            faults.append(str(error))
        for run, strict in self._runs:
            if report := run.final_report:
                lines += [link_name(report.link), *link_rows(report.link, None)]
                faults += report.faults if strict else []
        return "\n".join(lines), faults


# By test, since one that asks for the fixture by name does not have it among its arguments.
_factories: dict[pytest.Item, LinkFactory] = {}


@pytest.fixture
def netconfig_link(request: pytest.FixtureRequest) -> Iterator[LinkFactory]:
    """Call it with a link, as in netconfig_link("profile 3g", to="443", strict=True, report="3g.json")."""
    factory = _factories[request.node] = LinkFactory()
    yield factory
    del _factories[request.node]
    factory._end()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
    """Judge the link with the test. In the fixture's teardown, a strict failure would count as a pass and an error."""
    factory = _factories.get(item)
    if call.when == "call" and factory:
        text, faults = factory._conclude()
        item.add_report_section("call", "netconfig", text)
        if faults and call.excinfo is None:
            try:
                pytest.fail(f"netconfig: {'; '.join(faults)}", pytrace=False)
            except pytest.fail.Exception:
                call.excinfo = pytest.ExceptionInfo.from_current()
    yield
