"""A stand-in for the vsys daemon, written from docs/vsys.md. It has the real one's races, and loses them on demand."""

import ctypes
import os
import select
import socket
import struct
import subprocess
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

_IN_OPEN = 0x20
_EVENT = struct.Struct("iIII")
_libc = ctypes.CDLL(None, use_errno=True)

# What befalls one opening of NAME.in. A function is a lost reply, and is called before the client learns of the loss.
Fault = (
    Literal["none", "unnoticed", "empty_request", "torn_request", "run_twice", "lost_reply", "torn_reply", "late_reply"]
    | Callable[[], object]
)


@dataclass
class _Entry:
    program: Path
    slice: str
    stem: Path
    reader: int = -1

    def path(self, suffix: str) -> str:
        return f"{self.stem}.{suffix}"


class VsysDaemon:
    """Offers each program in `backends` to the slices in its ACL. `frontends` has each slice's directory."""

    def __init__(self, backends: Path, frontends: Mapping[str, Path]) -> None:
        self.faults: list[Fault] = []
        self.openings = 0
        self.sleeps = 0
        self._late_reply = b""
        self._cleanup = ExitStack()
        self._entries: dict[tuple[int, str], _Entry] = {}
        self._children: list[subprocess.Popen[bytes]] = []
        self._inotify = self._own(_libc.inotify_init1(os.O_CLOEXEC))
        self._handlers: dict[int, Callable[[], None]] = {self._inotify: self._notice}
        for acl in backends.glob("*.acl"):
            for name in set(acl.read_text().split()) & frontends.keys():
                self._expose(acl.with_suffix(""), name, frontends[name])
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()

    def __enter__(self) -> "VsysDaemon":
        return self

    def __exit__(self, *_: object) -> None:
        """Like the real one, it leaves its FIFOs and sockets behind."""
        self._stopping.set()
        self._thread.join()
        for child in self._children:
            child.kill()
            child.wait()
        while self._entries:
            os.close(self._entries.popitem()[1].reader)
        self._cleanup.close()

    def _own(self, descriptor: int) -> int:
        self._cleanup.callback(os.close, descriptor)
        return descriptor

    def _expose(self, program: Path, name: str, directory: Path) -> None:
        entry = _Entry(program, name, directory / program.name)
        if "fd_" in program.name:
            listener = self._cleanup.enter_context(socket.socket(socket.AF_UNIX))
            listener.bind(entry.path("control"))
            listener.listen(10)
            self._handlers[listener.fileno()] = partial(self._accept, entry, listener)
            return
        for suffix in ("in", "out"):
            os.mkfifo(entry.path(suffix), 0o644)
        self._reopen(entry)
        watch = _libc.inotify_add_watch(self._inotify, bytes(directory), _IN_OPEN)
        self._entries[watch, f"{program.name}.in"] = entry

    def _serve(self) -> None:
        while not self._stopping.is_set():
            for descriptor in select.select(list(self._handlers), [], [], 0.05)[0]:
                self._handlers[descriptor]()

    def _accept(self, entry: _Entry, listener: socket.socket) -> None:
        with listener.accept()[0] as connection:
            number = connection.fileno()
            self._children.append(subprocess.Popen([entry.program, entry.slice, str(number)], pass_fds=[number]))

    def _notice(self) -> None:
        events = os.read(self._inotify, 65536)
        while events:
            watch, _, _, length = _EVENT.unpack_from(events)
            name, events = events[_EVENT.size :][:length], events[_EVENT.size + length :]
            if entry := self._entries.get((watch, name.rstrip(b"\0").decode())):
                self.openings += 1
                self._call(entry, self.faults.pop(0) if self.faults else "none")

    def _call(self, entry: _Entry, fault: Fault) -> None:
        os.set_blocking(entry.reader, True)
        if fault == "unnoticed":
            return
        with open(self._open_output(entry), "wb", buffering=0) as output:
            if fault == "none" and not self._late_reply:
                child = subprocess.Popen([entry.program, entry.slice], stdin=entry.reader, stdout=output, stderr=output)
                self._children.append(child)
                ended = self._own(os.pidfd_open(child.pid))
                self._handlers[ended] = partial(self._reap, entry, ended)
                return
            with suppress(BrokenPipeError):
                output.write(self._misbehave(entry, fault))
        self._reopen(entry)

    def _misbehave(self, entry: _Entry, fault: Fault) -> bytes:
        """Run the backend as `fault` says, and return what the client is to get."""
        with open(entry.reader, "rb", closefd=False) as requests:
            request = requests.read()
        if fault in ("empty_request", "torn_request"):
            request = request[len(request) // 2 :] if fault == "torn_request" else b""
        for _ in range(2 if fault == "run_twice" else 1):
            reply = subprocess.run([entry.program, entry.slice], input=request, stdout=subprocess.PIPE).stdout
        if callable(fault):
            fault()
            return b""
        if fault == "late_reply" or self._late_reply:
            reply, self._late_reply = self._late_reply, reply if fault == "late_reply" else b""
        return b"" if fault == "lost_reply" else reply[:-9] + b"\n" if fault == "torn_reply" else reply

    def _open_output(self, entry: _Entry) -> int:
        for is_last in (False, True):
            with suppress(OSError):
                return os.open(entry.path("out"), os.O_WRONLY | os.O_NONBLOCK)
            if not is_last:
                self.sleeps += 1
                time.sleep(1)
        return os.open(os.devnull, os.O_WRONLY)

    def _reap(self, entry: _Entry, ended: int) -> None:
        del self._handlers[ended]
        self._reopen(entry)

    def _reopen(self, entry: _Entry) -> None:
        """Under another name, so that this opening is not taken for a call."""
        if entry.reader >= 0:
            os.close(entry.reader)
        os.rename(entry.path("in"), entry.path("in.tmp"))
        entry.reader = os.open(entry.path("in.tmp"), os.O_RDONLY | os.O_NONBLOCK)
        os.rename(entry.path("in.tmp"), entry.path("in"))


def original_call(directory: Path, line: bytes) -> str:
    """One careful call of ipfw-be, as a script without our client would make it."""
    time.sleep(0.1)
    with open(os.open(directory / "ipfw-be.out", os.O_RDONLY | os.O_NONBLOCK), "rb") as replies:
        with suppress(BrokenPipeError), open(directory / "ipfw-be.in", "wb") as requests:
            requests.write(line + b"\n")
        assert select.select([replies], [], [], 60)[0], "vsys started no backend"
        os.set_blocking(replies.fileno(), True)
        return replies.read().decode()
