"""Assertions about things that are measured, or that take a moment to come true."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# What a quiet path may add to the quickest of several packets. Tests use delays of at least twice this.
SLACK_MS = 8.0


def assert_between(what: str, measured: float, low: float, high: float, expected: float | None = None) -> None:
    __tracebackhide__ = True
    target = "" if expected is None else f"expected {expected:g}, "
    assert low <= measured <= high, f"{what}: {target}measured {measured:g}, bounds {low:g} to {high:g}"


def assert_near(what: str, measured: float, expected: float, tolerance: float) -> None:
    """`tolerance` is a fraction of `expected`."""
    __tracebackhide__ = True
    assert_between(what, measured, expected * (1 - tolerance), expected * (1 + tolerance), expected)


def assert_delay(what: str, measured_ms: float, expected_ms: float) -> None:
    """For the least of several delays: noise only adds, so the bound below is tight."""
    __tracebackhide__ = True
    assert_between(f"{what}, ms", measured_ms, expected_ms - 0.5, expected_ms + SLACK_MS, expected_ms)


def wait_until(what: str, condition: Callable[[], T | None], timeout: float = 10) -> T:
    """Polls `condition` and returns its first true value."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout:g} s in vain until {what}"
        time.sleep(0.02)
    return value
