"""Runs waitress so that no party's connections, idle, slow or busy, keep another party out.

waitress alone stops accepting at its limit, and serves in order of arrival. Here a connection is always accepted, and
past the budget the party that holds most loses its oldest. One party cannot occupy all of the threads either.
"""

import resource
import socket
import threading
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from flask import Flask
from waitress import wasyncore
from waitress.channel import HTTPChannel
from waitress.server import create_server
from waitress.task import ThreadedTaskDispatcher

from netconfig_webui.app import MAX_BODY_BYTES
from netconfig_webui.parties import party_of

THREADS = 16
THREADS_FOR_ONE_PARTY = 12
MAX_CONNECTIONS = 500
# What is spooled counts as one more connection for each of these, so the budget fits the units' 256 MiB of spool.
BYTES_AS_A_CONNECTION = 384 * 1024
MAX_HEADER_BYTES = 32 * 1024
IDLE_SECONDS = 15

# While the budget is exceeded, the backlog is emptied this much faster, so that a flood does not fill it.
_ACCEPTS_AT_ONCE = 64

# By party, the connections that have been given to the threads. Some may have been served since.
_in_service: dict[str, list["_Connection"]] = {}


class _Connection(HTTPChannel):
    requests_lock: threading.Lock

    def __init__(self, server: Any, sock: socket.socket, *arguments: Any, **options: Any) -> None:
        self.party = party_of(sock)
        super().__init__(server, sock, *arguments, **options)

    @property
    def cost(self) -> int:
        held_bytes = sum(getattr(each, "body_bytes_received", 0) for each in (self.request, *self.requests))
        return 1 + (held_bytes + self.total_outbufs_len) // BYTES_AS_A_CONNECTION

    def readable(self) -> bool:
        return super().readable() and self._has_turn()

    def handle_read(self) -> None:
        if self._has_turn():
            super().handle_read()
            if self.requests:
                _in_service.setdefault(self.party, []).append(self)

    def service(self) -> None:
        # Replies to pipelined requests would pile up unread, each with an open file. No browser sends such requests.
        with self.requests_lock:
            if len(self.requests) > 1:
                self.requests[0].headers = {**self.requests[0].headers, "CONNECTION": "close"}
        super().service()

    def _has_turn(self) -> bool:
        return len(_in_service.get(self.party, ())) < THREADS_FOR_ONE_PARTY


class Server:
    def __init__(self, app: Flask, listeners: Sequence[socket.socket], trusted_proxy: str | None) -> None:
        # A connection may have a spool file besides its socket, and the usual soft limit is 1024.
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        self._sockets: dict[int, Any] = {}
        self._threads = ThreadedTaskDispatcher()
        self._threads.set_thread_count(THREADS)
        self._servers = [self._serve(app, listener, trusted_proxy) for listener in listeners]

    def run(self) -> None:
        try:
            while True:
                wasyncore.poll2(1, self._sockets)
                self._note_served()
                if self._close_excess():
                    self._accept_more()
                    self._close_excess()
        except (SystemExit, KeyboardInterrupt):
            self._threads.shutdown()

    def _serve(self, app: Flask, listener: socket.socket, trusted_proxy: str | None) -> Any:
        server: Any = create_server(
            app,
            map=self._sockets,
            _dispatcher=self._threads,
            sockets=[listener],
            ident="netconfig",
            backlog=socket.SOMAXCONN,
            # Our own limit acts first.
            connection_limit=2 * MAX_CONNECTIONS,
            channel_timeout=IDLE_SECONDS,
            cleanup_interval=IDLE_SECONDS // 3,
            max_request_header_size=MAX_HEADER_BYTES,
            # With room to spare, so that a body that is only somewhat too large gets a refusal in JSON.
            max_request_body_size=2 * MAX_BODY_BYTES,
            trusted_proxy=trusted_proxy,
            trusted_proxy_headers={"x-forwarded-for", "x-forwarded-proto"} if trusted_proxy else set(),
        )
        server.channel_class = _Connection
        return server

    def _note_served(self) -> None:
        for party, connections in list(_in_service.items()):
            connections[:] = [each for each in connections if each.requests]
            if not connections:
                del _in_service[party]

    def _accept_more(self) -> None:
        for server in self._servers:
            for _ in range(_ACCEPTS_AT_ONCE):
                server.handle_accept()

    def _close_excess(self) -> bool:
        """Close connections until the rest fit the budget, and say whether there were any to close."""
        costs = {each: each.cost for each in self._sockets.values() if isinstance(each, _Connection)}
        if (excess := sum(costs.values()) - MAX_CONNECTIONS) <= 0:
            return False
        held: Counter[str] = Counter()
        by_party: defaultdict[str, list[_Connection]] = defaultdict(list)
        # The last of each list goes first: one that is not being served, and has been silent for longest.
        for connection in sorted(costs, key=lambda each: (not each.requests, -each.last_activity)):
            held[connection.party] += costs[connection]
            by_party[connection.party].append(connection)
        while excess > 0:
            party = max(held, key=held.__getitem__)
            connection = by_party[party].pop()
            connection.handle_close()
            held[party] -= costs[connection]
            excess -= costs[connection]
        return True
