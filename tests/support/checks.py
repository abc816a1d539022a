"""Assertions about things that are measured, or that take a moment to come true."""

import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from tests.support.slowness import SLOWNESS

T = TypeVar("T")

# What a quiet path may add to the quickest of several packets. Tests use delays of at least twice this.
SLACK_MS = 8.0


class TimingError(AssertionError):
    """A host that takes the cores away can cause this alone, so `make test-live` measures once more, and says so."""


def assert_between(what: str, measured: float, low: float, high: float, expected: float | None = None) -> None:
    __tracebackhide__ = True
    target = "" if expected is None else f"expected {expected:g}, "
    assert low <= measured <= high, f"{what}: {target}measured {measured:g}, bounds {low:g} to {high:g}"


def assert_timing(what: str, measured: float, low: float, high: float, expected: float | None = None) -> None:
    """For a time or a rate that was read off a clock."""
    __tracebackhide__ = True
    try:
        assert_between(what, measured, low, high, expected)
    except AssertionError as error:
        raise TimingError(error) from None


def assert_pace(what: str, measured: float, expected: float, tolerance: float) -> None:
    """As `assert_near`, for a gap between packets or the rate that follows from it."""
    __tracebackhide__ = True
    assert_timing(what, measured, expected * (1 - tolerance), expected * (1 + tolerance), expected)


def assert_near(what: str, measured: float, expected: float, tolerance: float) -> None:
    """`tolerance` is a fraction of `expected`."""
    __tracebackhide__ = True
    assert_between(what, measured, expected * (1 - tolerance), expected * (1 + tolerance), expected)


def assert_delay(what: str, measured_ms: float, expected_ms: float) -> None:
    """For the least of several delays: noise only adds, so the bound below is tight."""
    __tracebackhide__ = True
    assert_timing(f"{what}, ms", measured_ms, expected_ms - 0.5, expected_ms + SLACK_MS, expected_ms)


def wait_until(what: str, condition: Callable[[], T | None], timeout: float = 10) -> T:
    """Polls `condition` and returns its first true value."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout * SLOWNESS
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout * SLOWNESS:g} s in vain until {what}"
        time.sleep(0.02)
    return value


@contextmanager
def stopped(pid: int) -> Iterator[None]:
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)
