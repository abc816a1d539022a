"""The link that most tests set, and how to tell whether traffic crossed it."""

import socket
import statistics
from collections.abc import Sequence
from itertools import pairwise

from tests.support.checks import assert_delay, assert_near, assert_pace, wait_until
from tests.support.hosts import User
from tests.support.observers import Segment
from tests.support.traffic import Arrival, Delays, Flow

# Unequal, so that a pipe that is missed, swapped or crossed twice changes the result.
IN_MS, OUT_MS = 20, 35
LINK = f"IN delay {IN_MS}ms OUT delay {OUT_MS}ms"

# What LINK does to a flow, by the end that has the link.
AT_CLIENT = Delays(there=OUT_MS, back=IN_MS)
AT_SERVER = Delays(there=IN_MS, back=OUT_MS)
UNSHAPED = Delays(there=0, back=0)


def assert_delays(flow: Flow, expected: Delays, size: int = 100) -> None:
    __tracebackhide__ = True
    measured = flow.delays(size)
    assert_delay("from client to server", measured.there, expected.there)
    assert_delay("from server to client", measured.back, expected.back)


def packets(user: User) -> dict[str, int]:
    """What has entered each pipe of the user's only link."""
    return {side: pipe["packets"] for side, pipe in user.link()["pipes"].items()}


def assert_untouched(user: User) -> None:
    __tracebackhide__ = True
    taken = packets(user)
    assert not any(taken.values()), f"the link of uid {user.uid} should have matched nothing, but took {taken}"


def wait_until_degraded(user: User) -> None:
    __tracebackhide__ = True
    wait_until("the link reads degraded", lambda: user.link()["fidelity"] == "degraded")


def ends(flow: Flow, direction: str) -> tuple[socket.socket, socket.socket]:
    """The sender and the receiver of what crosses the client's IN or OUT."""
    return {"OUT": (flow.client, flow.server), "IN": (flow.server, flow.client)}[direction]


def median_gap(received: Sequence[Arrival]) -> float:
    return statistics.median(later.at - earlier.at for earlier, later in pairwise(received))


def assert_paced(segments: Sequence[Segment], ip_bytes: int, gap_ms: float) -> None:
    """By medians, since a late engine may hand over neighbours together."""
    __tracebackhide__ = True
    assert_near("size of a segment", statistics.median(segment.ip_bytes for segment in segments), ip_bytes, 0)
    assert_pace("gap between segments, ms", median_gap([segment.arrival for segment in segments]), gap_ms, 0.03)
