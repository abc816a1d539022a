"""A run with a server at the far end of its link. The two have a network to themselves, so any port is free."""

from __future__ import annotations

import math
import os
import signal
import subprocess
import time
from contextlib import closing, suppress

from netconfig.api.run_plan import DRAIN_SECONDS, QUIET_SECONDS, Pause, Plan, label
from netconfig.api.run_watcher import Started
from netconfig.shared import operations as ops
from netconfig.shared import sockets
from netconfig.shared.errors import InvalidInputError, NetconfigError, quote
from netconfig.shared.protocol import RUN_HOSTS, RUN_TOPOLOGY
from netconfig.topology import keeping
from netconfig.topology.enter import enter

# How long a server may take to listen.
LISTEN_SECONDS = 30

_CLIENT, _SERVER = RUN_HOSTS
# One that has put itself in the background, or has only opened a local port, gets this long.
_AFTER_SIGN_SECONDS = 5
_POLL_SECONDS = 0.005
_MAX_SERVER_CHARACTERS = 4096
_SENDING = (sockets.ESTABLISHED, sockets.FIN_WAIT1, sockets.LAST_ACK, sockets.CLOSING)


class ServerPlan(Plan):
    preview: ops.ServerRunStarted
    _was_cut_short = False

    def drain(self, run: int, pause: Pause = time.sleep, most: float = DRAIN_SECONDS) -> None:
        """Wait until what the command has sent has arrived. The server may well go on sending for ever."""
        deadline = time.monotonic() + most + self.preview.links[0].round_trip_ns / 1e9
        with suppress(NetconfigError, OSError):
            while (is_sending := self._has_unsent_bytes()) and time.monotonic() < deadline:
                self._was_cut_short = True
                pause(QUIET_SECONDS)
            # What enters the pipe later is only the host's answer to the server.
            sent, gone = self._count_packets(run)
            while gone < sent and time.monotonic() < deadline:
                self._was_cut_short = True
                pause(QUIET_SECONDS)
                gone = self._count_packets(run)[1]
            self._was_cut_short = is_sending or gone < sent
        # The server has yet to read the last of it.
        pause(QUIET_SECONDS)

    def server_fault(self) -> str | None:
        status = self._server.poll()
        return f"the server {_ending(status)} before the run had ended" if status else None

    def _start_request(self) -> ops.Request[ops.RunStarted]:
        if str(self.spec.to).lower() != "any":
            raise InvalidInputError(
                "usage", "with a server, all of the command's traffic takes the link: leave out --to"
            )
        if not isinstance(self.spec.server, str) or not self.spec.server.strip() or "\0" in self.spec.server:
            raise InvalidInputError("usage", "the server must be one text for the shell, such as 'iperf3 -s'")
        (server,) = label([self.spec.server], _MAX_SERVER_CHARACTERS)
        return ops.StartServerRun(**vars(self._order), server=server)

    def _set_up(self) -> None:
        """Start the server first and the link then, so that a slow start does not move a trace on."""
        self._server: subprocess.Popen[bytes]
        self._resources.callback(self._reap_server)
        service = self.backend.path if self.preview.mode == "service" else None
        keeper = self._resources.enter_context(keeping.keeper_of_run(self.preview.mtu, service))
        self._keeper = keeper.address
        self._listings = {}
        for host in RUN_HOSTS:
            listing, settings = keeping.inspect(self._keeper, host)
            self._listings[host] = self._resources.enter_context(closing(listing))
        try:
            self._server = subprocess.Popen(
                ["/bin/sh", "-c", self.spec.server or ""],
                stdin=subprocess.DEVNULL,
                # The command's own output may be a result that a program reads.
                stdout=2,
                start_new_session=True,
                preexec_fn=lambda: self._enter(_SERVER),
            )
        except subprocess.SubprocessError:
            message = "cannot enter the server's host: run 'netconfig doctor', or tell the administrator"
            raise NetconfigError("namespaces_failed", message) from None
        self._await_listening()
        tcp_settings = [f"{name}={value}" for name, value in settings.items()]
        request = self._files.attach_to(self._request.replace(keeper=self._keeper, tcp_settings=tcp_settings))
        started = self.backend.with_uploads(
            lambda: self.backend.call(request, keeper.descriptors), self._files.recordings
        )
        keeper.let_go_of_descriptors()
        assert started.run is not None
        self._run = started.run

    def _join(self) -> Started:
        self._enter(_CLIENT)
        return Started(self._run)

    def _capture_request(self, run: int) -> ops.CaptureEdge:
        return ops.CaptureEdge(name=RUN_TOPOLOGY.format(run))

    def _connections(self, started: Started) -> list[sockets.Socket]:
        listings = self._listings.values()
        return [each for one in listings for each in sockets.list_sockets(one, "tcp", _SENDING, in_detail=True)]

    def _finish_request(self, ending: ops.RunEnding) -> ops.Request[ops.OneReport]:
        return ops.FinishServerRun(**vars(ending), was_cut_short=self._was_cut_short)

    def _enter(self, host: str) -> None:
        # Any congestion control that the kernel has can then be chosen, and the host's own sysctls set.
        enter(self._keeper, host, net_admin=True)

    def _await_listening(self) -> None:
        began = time.monotonic()
        deadline = began + LISTEN_SECONDS
        while True:
            listing = self._listings[_SERVER]
            ends = [each.local for each in sockets.list_sockets(listing, "tcp", [sockets.LISTEN])]
            ends += (each.local for each in sockets.list_sockets(listing, "udp", [sockets.CLOSED]))
            if any(not end.address.is_loopback for end in ends):
                return
            status = self._server.poll()
            if ends or status == 0:
                deadline = min(deadline, time.monotonic() + _AFTER_SIGN_SECONDS)
            if status or time.monotonic() > deadline:
                raise NetconfigError("server_failed", self._explain_silence(status, ends))
            time.sleep(max(_POLL_SECONDS, math.sqrt(time.monotonic() - began) / 100))

    def _explain_silence(self, status: int | None, ends: list[sockets.End]) -> str:
        server = f"the server {quote(self.spec.server or '')}"
        if status is None and ends:
            return f"{server} listens only on {ends[0]}, which the command cannot reach: have it listen on 0.0.0.0"
        if status is None:
            return f"{server} has not listened on any port within {LISTEN_SECONDS} s: check its command"
        return f"{server} {_ending(status)} before it listened, so the command was not run: see its output above"

    def _has_unsent_bytes(self) -> bool:
        with closing(keeping.inspect(self._keeper, _CLIENT)[0]) as listing:
            # A FIN counts as one byte.
            return any(each.unsent_bytes > 1 for each in sockets.list_sockets(listing, "tcp", _SENDING))

    def _count_packets(self, run: int) -> tuple[int, int]:
        """Return the packets that have entered the command's direction, and those of them that are gone from it."""
        pipes = self.backend.call(ops.ShowServerRun(run=run)).report.link.pipes
        pipe = pipes.get("out") or pipes.get("shared")
        return (pipe.packets, pipe.packets - pipe.held_packets) if pipe else (0, 0)

    def _reap_server(self) -> None:
        """The keeper has ended all processes on the hosts by now, unless one was stopped or has left."""
        if hasattr(self, "_server") and self._server.poll() is None:
            with suppress(OSError):
                os.killpg(self._server.pid, signal.SIGKILL)
            self._server.wait()


def _ending(status: int) -> str:
    return f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
