"""Captures of a sliver's own packets. The engine gathers them, and the client fetches them again and again."""

import secrets
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass

from netconfig.shared import operations as ops
from netconfig.shared.record import Json
from netconfigd.access.limits import MIB, room_for
from netconfigd.access.policy import Policy
from netconfigd.access.request_limits import MAX_NUMBER
from netconfigd.engine.client import Engine
from netconfigd.errors import RequestError
from netconfigd.linux.clock import Clock
from netconfigd.model import Context, Owner, link_key
from netconfigd.serving import serves
from netconfigd.store.store import Store

# The engine's memory is counted in buffers, each of which serves one pipe fully. A sliver's captures share a few.
BUFFER_BYTES = 4 * MIB
BUFFERS_PER_SLIVER = 4
BUFFERS = 64
MAX_SNAP_BYTES = 65_535
# The engine keeps gathering for longer, so a capture that goes on has missed nothing uncounted.
LAPSE_MS = 10_000

_LEAST_PAUSE_MS = 100
_MARKS = 2**24


@dataclass
class _Capture:
    id: int
    fetched_ms: int


@dataclass(frozen=True)
class Fetch:
    """What to ask of the engine, and how long the client should wait before it asks again."""

    order: Json
    pause_ms: int

    def reply(self, link: str, pipes: dict[str, Json]) -> ops.Captured:
        return ops.Captured(id=self.order["id"], link=link, pipes=pipes, pause_ms=self.pause_ms)


class Captures:
    def __init__(self, store: Store, engine: Engine, policy: Policy, clock: Clock) -> None:
        self._store = store
        self._engine = engine
        self._policy = policy
        self._clock = clock
        self._started_ms = clock()
        # Each id ends in this, which tells our captures from an earlier backend's.
        self._mark = secrets.randbelow(_MARKS)
        # By the owner, and the link or the edge.
        self._open: dict[tuple[Owner, Hashable], _Capture] = {}

    @serves(ops.FetchCapture)
    def fetch(self, context: Context, request: ops.FetchCapture) -> ops.Captured:
        """Give what a link or a run has carried."""
        owner = context.owner
        which = link_key(request.type, request.selector) if request.run is None else request.run
        sliver = self._store.find_sliver(owner)
        links = self._store.links(sliver) if sliver else []
        link = next((link for link in links if which in (link.key, link.key.run)), None)
        if link is None:
            self.forget(owner, request.id)
            name = f"run {which}" if isinstance(which, int) else f"link '{which}'"
            raise RequestError("link_not_found", f"you have no {name}: 'netconfig show' lists yours")
        fetch = self.admit(owner, link.key, request)
        gathered = self._engine.capture(link.pipe_numbers, fetch.order)
        pipes: dict[str, Json] = {
            direction: gathered[pipe.number] | {"mean_rate_bps": pipe.settings.mean_rate_bps}
            for direction, pipe in link.pipes.items()
            if pipe.number in gathered
        }
        return fetch.reply(f"{link.key} {link.settings_text}", pipes)

    def admit(self, owner: Owner, subject: Hashable, request: ops.Capturing) -> Fetch:
        """Start a capture, which ends any other of that subject, or let one go on."""
        snap_bytes = MAX_SNAP_BYTES if request.limit is None else request.limit
        if not 20 <= snap_bytes <= MAX_SNAP_BYTES:
            raise RequestError("bad_request", f"a capture keeps 20 to {MAX_SNAP_BYTES} bytes of a packet: ask for that")
        now_ms = self._clock()
        self._open = {key: each for key, each in self._open.items() if abs(now_ms - each.fetched_ms) < LAPSE_MS}
        capture = self._open.get((owner, subject))
        # The engine has gone on gathering through a restart of ours.
        is_inherited = (request.id or 0) % _MARKS != self._mark and abs(now_ms - self._started_ms) < LAPSE_MS
        if capture is None and (request.id is None or is_inherited):
            self._check_room(owner)
        elif request.id is not None and (capture is None or capture.id != request.id):
            cause = f"it was not read for {LAPSE_MS // 1000} s or another took its place"
            raise RequestError("capture_ended", f"the capture has ended, as {cause}: start it again")
        capture_id = secrets.randbelow(MAX_NUMBER // _MARKS) * _MARKS + self._mark if request.id is None else request.id
        self._open[owner, subject] = _Capture(capture_id, now_ms)
        own = sum(key[0] == owner for key in self._open)
        if request.stop:
            del self._open[owner, subject]
        buffer_bytes = min(BUFFER_BYTES, BUFFER_BYTES * BUFFERS_PER_SLIVER // own)
        order = {"id": capture_id, "snap_bytes": snap_bytes, "buffer_bytes": buffer_bytes, "stop": request.stop}
        order["with_held"] = request.with_held
        # Together they may take half of the sliver's requests.
        rate = self._policy.limits(owner).requests_per_second
        pause_ms = max(_LEAST_PAUSE_MS, 2000 * own // rate if rate else 0)
        return Fetch(order, min(pause_ms, LAPSE_MS // 2))

    def forget(self, owner: Owner, capture_id: int | None) -> None:
        """Free the place of a capture whose subject has ended."""
        self._open = {key: each for key, each in self._open.items() if (key[0], each.id) != (owner, capture_id)}

    def _check_room(self, owner: Owner) -> None:
        counts = Counter(key[0] for key in self._open)
        limits = self._policy.limits(owner)
        if counts[owner] >= (most := max(BUFFERS_PER_SLIVER, limits.links + limits.server_runs)):
            raise RequestError("limit_exceeded", f"you have {most} captures, the limit: stop one")
        in_use = sum(min(count, BUFFERS_PER_SLIVER) for count in counts.values())
        if counts[owner] < BUFFERS_PER_SLIVER and in_use >= room_for(counts[owner] + 1, BUFFERS):
            raise RequestError("limit_exceeded", f"this node has {len(self._open)} captures, the limit: try later")
