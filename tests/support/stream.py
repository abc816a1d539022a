"""Traffic that keeps flowing, both ways, while a test does something else."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import pairwise

from tests.support.checks import assert_delay
from tests.support.traffic import Delays, Flow, arrivals, now, number_of

# No link of a test that streams is longer than this, so what has not come by then is lost.
_STRAGGLERS_MS = 150


@dataclass
class Trace:
    """One direction's datagrams: when each was sent, and the delay of each that arrived, by number."""

    sent_at: list[float] = field(default_factory=list)
    delays: dict[int, float] = field(default_factory=dict)

    def send(self, sender: socket.socket) -> None:
        self.sent_at.append(now())
        # Without a route the datagram is simply lost.
        with suppress(OSError):
            sender.send((len(self.sent_at) - 1).to_bytes(4, "big"))

    def collect(self, receiver: socket.socket, silence_ms: float) -> None:
        receiver.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)  # Clears what ICMP has reported.
        for arrival in arrivals(receiver, silence_ms=silence_ms):
            number = number_of(arrival)
            assert number not in self.delays, f"datagram {number} arrived twice"
            self.delays[number] = arrival.at - self.sent_at[number]

    @property
    def lost(self) -> int:
        return len(self.sent_at) - len(self.delays)

    @property
    def longest_outage_ms(self) -> float:
        """The longest time in which all that was sent was lost or held for over a second."""
        timely = [number for number, delay in self.delays.items() if delay < 1000]
        bounds = [-1, *sorted(timely), len(self.sent_at)]
        lost_runs = ((before + 1, after - 1) for before, after in pairwise(bounds) if after - before > 1)
        return max((self.sent_at[last] - self.sent_at[first] for first, last in lost_runs), default=0)


@dataclass
class Stream:
    there: Trace = field(default_factory=Trace)
    back: Trace = field(default_factory=Trace)

    def assert_nothing_lost(self) -> None:
        __tracebackhide__ = True
        lost = (self.there.lost, self.back.lost)
        assert lost == (0, 0), f"of {len(self.there.sent_at)} datagrams each way, {lost} were lost"

    def assert_undisturbed(self, expected: Delays) -> None:
        """Nothing was lost, and not one datagram went past its pipe."""
        __tracebackhide__ = True
        self.assert_nothing_lost()
        assert_delay("the quickest from client to server", min(self.there.delays.values()), expected.there)
        assert_delay("the quickest from server to client", min(self.back.delays.values()), expected.back)


@contextmanager
def streaming(flow: Flow, interval_ms: float = 5) -> Iterator[Stream]:
    """Sends on a UDP flow from before the block until after it. The stream can be read once the block has ended."""
    stream, done = Stream(), threading.Event()

    def send_each_way() -> None:
        stream.there.send(flow.client)
        stream.back.send(flow.server)

    def keep_sending() -> None:
        while not done.wait(interval_ms / 1000):
            send_each_way()

    sender = threading.Thread(target=keep_sending)
    send_each_way()
    sender.start()
    try:
        yield stream
        time.sleep(4 * interval_ms / 1000)
    finally:
        done.set()
        sender.join()
    stream.there.collect(flow.server, _STRAGGLERS_MS)
    stream.back.collect(flow.client, _STRAGGLERS_MS)
