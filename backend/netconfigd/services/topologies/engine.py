"""The client side of the engine's socket for topologies. Each call has a connection and a thread of its own."""

import asyncio
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from netconfig.shared.protocol import encode_line
from netconfig.shared.record import Json
from netconfigd.engine.client import PROTOCOL_VERSION, UNAVAILABLE, EngineDownError
from netconfigd.errors import RequestError

SOCKET_NAME = "topology.sock"

# Building a large topology's tables takes seconds.
_TIMEOUT_SECONDS = 50
# A timed change sleeps in the engine, so in asyncio's own few threads some slivers would keep all others waiting.
# A sliver has one request in hand at a time, and a topology one task of upkeep. A thread starts only if none is idle.
_MOST_THREADS = 1024


class TopologyEngine:
    def __init__(self, run_dir: Path) -> None:
        self._path = run_dir / SOCKET_NAME
        self._threads = ThreadPoolExecutor(_MOST_THREADS, "topology-call")

    async def call(self, op: str, hub: int | None = None, **fields: object) -> Json:
        request = {"version": PROTOCOL_VERSION, "op": op, **fields}
        return await asyncio.get_running_loop().run_in_executor(self._threads, self._exchange, request, hub)

    def _exchange(self, request: Json, hub: int | None) -> Json:
        line = encode_line(request)
        try:
            with socket.socket(socket.AF_UNIX) as channel, channel.makefile("rb") as replies:
                channel.settimeout(_TIMEOUT_SECONDS)
                channel.connect(str(self._path))
                channel.sendall(line[socket.send_fds(channel, [line[:1]], [hub]) if hub else 0 :])
                reply: Json = json.loads(replies.readline())
        except (OSError, ValueError):
            raise EngineDownError("it does not answer") from None
        if reply["ok"]:
            return reply
        if reply["error"]["status"] == UNAVAILABLE:
            raise EngineDownError(reply["error"]["message"])
        raise RequestError("bad_topology", reply["error"]["message"][:500])
