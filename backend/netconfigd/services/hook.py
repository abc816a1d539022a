"""Runs the administrator's hook after each event, on a thread of its own, so that nothing waits for it."""

import json
import logging
import os
import signal
import subprocess
import threading
from collections import deque
from contextlib import suppress

from netconfig.shared.record import Json
from netconfigd.access.limits import room_for
from netconfigd.access.policy import Policy

MAX_WAITING_PER_SLIVER = 1000
MAX_WAITING = 50_000

_LAST_EVENTS_SECONDS = 2
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

log = logging.getLogger(__name__)


class Hook:
    """One call runs at a time. A sliver's events keep their order, and slivers take turns."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._news = threading.Condition()
        self._waiting: dict[str, deque[Json]] = {}
        self._count = 0
        self._missed: dict[str, int] = {}
        self._is_closing = False
        self._process: subprocess.Popen[bytes] | None = None
        self._thread = threading.Thread(target=self._serve, name="hook", daemon=True)
        self._thread.start()

    def announce(self, event: Json) -> None:
        if not self._policy.config.hook:
            return
        sliver = event["sliver"]
        with self._news:
            queue = self._waiting.get(sliver, deque())
            if len(queue) >= MAX_WAITING_PER_SLIVER or self._count >= room_for(len(queue) + 1, MAX_WAITING):
                if sliver not in self._missed:
                    log.error("the hook is too slow, and misses events of sliver %s; the audit log has them", sliver)
                self._missed[sliver] = self._missed.get(sliver, 0) + 1
                return
            queue.append(event | {"missed": self._missed.pop(sliver, 0)})
            self._waiting[sliver] = queue
            self._count += 1
            self._news.notify()

    def close(self) -> None:
        with self._news:
            self._is_closing = True
            self._news.notify()
        self._thread.join(_LAST_EVENTS_SECONDS)
        with self._news:
            if self._count:
                log.warning("stopping before the hook has had %d events; the audit log has them", self._count)
            self._waiting.clear()
            if self._process:
                _kill(self._process)

    def _serve(self) -> None:
        # On Linux this concerns one thread, and what it starts. Users cause the events, so they get no head start.
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, 0, max(0, os.getpriority(os.PRIO_PROCESS, 0)))
        while event := self._next_event():
            config = self._policy.config
            try:
                if config.hook and (status := self._call(config.hook, config.hook_timeout, event)):
                    log.warning("the hook %s ended with status %d", config.hook[0], status)
            except subprocess.TimeoutExpired:
                log.warning("the hook %s was killed after %d s (hook_timeout)", config.hook[0], config.hook_timeout)
            except OSError as error:
                log.warning("cannot run the hook %s: %s", config.hook[0], error.strerror)
            except Exception:
                log.exception("cannot run the hook")

    def _next_event(self) -> Json | None:
        with self._news:
            self._news.wait_for(lambda: self._waiting or self._is_closing)
            if not self._waiting:
                return None
            sliver = next(iter(self._waiting))
            queue = self._waiting.pop(sliver)
            if len(queue) > 1:
                self._waiting[sliver] = queue
            self._count -= 1
            return queue.popleft()

    def _call(self, command: tuple[str, ...], timeout: int, event: Json) -> int:
        # What a user wrote reaches the hook as data, and never as a word of its command.
        variables = {f"NETCONFIG_{name.upper()}": "" if value is None else str(value) for name, value in event.items()}
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=2, env={"PATH": _PATH, **variables}, cwd="/", start_new_session=True
        ) as self._process:
            try:
                self._process.communicate(json.dumps(event).encode() + b"\n", timeout)
            finally:
                _kill(self._process)
        return self._process.returncode


def _kill(process: "subprocess.Popen[bytes]") -> None:
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
