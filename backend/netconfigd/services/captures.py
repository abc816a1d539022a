"""Captures of a link's own packets. The engine gathers them, and the client fetches them again and again."""

import secrets
from dataclasses import dataclass

from netconfig.shared import operations as ops
from netconfig.shared.record import Json
from netconfigd.access.limits import room_for
from netconfigd.access.request_limits import MAX_NUMBER
from netconfigd.engine.client import Engine
from netconfigd.errors import RequestError
from netconfigd.linux.clock import Clock
from netconfigd.model import Context, LinkKey, Owner, link_key
from netconfigd.serving import serves
from netconfigd.store.store import Store

MAX_CAPTURES_PER_SLIVER = 4
MAX_CAPTURES = 64
MAX_SNAP_BYTES = 65_535
# The engine keeps gathering for longer, so a capture that goes on has missed nothing uncounted.
LAPSE_MS = 10_000


@dataclass
class _Capture:
    id: int
    fetched_ms: int


class Captures:
    def __init__(self, store: Store, engine: Engine, clock: Clock) -> None:
        self._store = store
        self._engine = engine
        self._clock = clock
        self._open: dict[tuple[Owner, LinkKey], _Capture] = {}

    @serves(ops.FetchCapture)
    def fetch(self, context: Context, request: ops.FetchCapture) -> ops.Captured:
        """Give what a link or a run has carried. A capture that starts ends any other of that link."""
        owner = context.owner
        capture_id = request.id
        snap = request.limit
        stop = request.stop
        which = link_key(request.type, request.selector) if request.run is None else request.run
        if snap is not None and not 20 <= snap <= MAX_SNAP_BYTES:
            raise RequestError("bad_request", f"a capture keeps 20 to {MAX_SNAP_BYTES} bytes of a packet: ask for that")
        sliver, now_ms = self._store.find_sliver(owner), self._clock()
        self._open = {key: each for key, each in self._open.items() if abs(now_ms - each.fetched_ms) < LAPSE_MS}
        links = self._store.links(sliver) if sliver else []
        link = next((link for link in links if which in (link.key, link.key.run)), None)
        if link is None:
            self._open = {key: each for key, each in self._open.items() if (key[0], each.id) != (owner, capture_id)}
            name = f"run {which}" if isinstance(which, int) else f"link '{which}'"
            raise RequestError("link_not_found", f"you have no {name}: 'netconfig show' lists yours")
        capture = self._open.get((owner, link.key))
        if capture_id is None:
            if capture is None:
                self._check_room(owner)
            capture_id = secrets.randbelow(MAX_NUMBER)
        elif capture is None or capture.id != capture_id:
            cause = f"it was not read for {LAPSE_MS // 1000} s, the backend restarted, or another took its place"
            raise RequestError("capture_ended", f"the capture has ended, as {cause}: start it again")
        self._open[owner, link.key] = _Capture(capture_id, now_ms)
        if stop:
            del self._open[owner, link.key]
        gathered = self._engine.capture(link.pipe_numbers, capture_id, snap or MAX_SNAP_BYTES, stop=stop)
        pipes: dict[str, Json] = {
            direction: gathered[pipe.number] | {"mean_rate_bps": pipe.settings.mean_rate_bps}
            for direction, pipe in link.pipes.items()
            if pipe.number in gathered
        }
        return ops.Captured(id=capture_id, link=f"{link.key} {link.settings_text}", pipes=pipes)

    def _check_room(self, owner: Owner) -> None:
        own = sum(key[0] == owner for key in self._open)
        if own >= MAX_CAPTURES_PER_SLIVER:
            raise RequestError("limit_exceeded", f"you have {MAX_CAPTURES_PER_SLIVER} captures, the limit: stop one")
        if len(self._open) >= room_for(own + 1, MAX_CAPTURES):
            raise RequestError("limit_exceeded", f"this node has {len(self._open)} captures, the limit: try later")
