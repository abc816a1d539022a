"""Makes a call over the FIFOs of a vsys daemon, which may lose a request or a reply, or deliver another call's."""

from __future__ import annotations

import errno
import fcntl
import os
import select
import stat
import time
from contextlib import ExitStack

from netconfig.shared.errors import NetconfigError, NotPermittedError, UnavailableError
from netconfig.shared.protocol import ask_patiently, decode_reply, unanswered, unavailable
from netconfig.shared.record import Json
from netconfig.shared.vsys_frames import GET_TICKET, MAX_FRAME_BYTES, UNKNOWN_TICKET, USE_TICKET, pack, unpack

# vsys reopens NAME.in after each backend ends, and a call that comes meanwhile goes astray.
_SETTLE_SECONDS = 0.02
_LONGEST_PAUSE_SECONDS = 1.0
# vsys may sleep for a second, serving nobody.
_FIRST_SILENCE_SECONDS = 3.0
_NO_READER_SECONDS = 2.0
_CHUNK_BYTES = 64 * 1024
_FOREIGN_REPLY = b"ipfw-be aborting"
_MAX_FOREIGN_REPLIES = 4


class Fifos:
    """One call. `stem` is the FIFOs' path without `.in` and `.out`, and `where` is how messages name them."""

    def __init__(self, stem: str, where: str, timeout: float) -> None:
        self._stem = stem
        self._where = where
        self._timeout = timeout
        self._deadline = time.monotonic() + timeout
        # Whether something that we sent may have been acted on without our hearing of it.
        self._in_doubt = False
        self._foreign_replies = 0

    def call(self, request: bytes, *, is_repeatable: bool) -> Json:
        try:
            with ExitStack() as held:
                self._lock(_open(held, os.path.dirname(self._stem) or ".", os.O_RDONLY | os.O_DIRECTORY))
                return self._ask(request) if is_repeatable else self._ask_once(request)
        except PermissionError:
            message = f"you may not open vsys's FIFOs at {self._where}: use sudo, as they are for the sliver's root"
            raise NotPermittedError("not_permitted", message) from None
        except OSError as error:
            raise self._failure(f"vsys is not serving {self._where} ({error.strerror})") from None

    def _lock(self, directory: int) -> None:
        while True:
            try:
                return fcntl.flock(directory, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if not self._seconds_left():
                    message = f"other calls kept {self._where} locked for {self._timeout:g} s: let them finish"
                    raise unavailable(message) from None
                time.sleep(_SETTLE_SECONDS)

    def _ask_once(self, request: bytes) -> Json:
        """Send a change under a ticket, by which netconfigd knows a repeat."""
        while True:
            granted = self._ask(GET_TICKET)
            if not granted["ok"]:
                return granted
            reply = self._ask(USE_TICKET + granted["ticket"].encode() + b" " + request, is_change=True)
            if reply["ok"]:
                verdict: Json = reply["reply"]
                return verdict
            if self._in_doubt:
                raise unanswered("vsys lost a reply, and netconfigd could not repeat it")
            if reply["error"]["code"] != UNKNOWN_TICKET:
                return reply

    def _ask(self, request: bytes, *, is_change: bool = False) -> Json:
        return ask_patiently(lambda: self._deliver(request, is_change), self._seconds_left())

    def _deliver(self, request: bytes, is_change: bool) -> Json:
        call_id = os.urandom(12).hex().encode()
        frame, pause, silence = pack(call_id, request), _SETTLE_SECONDS, _FIRST_SILENCE_SECONDS
        while self._seconds_left():
            was_in_doubt = self._in_doubt
            with ExitStack() as fifos:
                # In this order, or vsys finds no reader for the reply, and sleeps.
                replies = _open_fifo(fifos, self._stem + ".out", os.O_RDONLY)
                with ExitStack() as writing:
                    requests = self._open_requests(writing)
                    self._in_doubt |= is_change
                    early = self._write(requests, replies, frame, silence)
                reply = self._read(replies, call_id, early, silence)
            time.sleep(pause)
            if reply is not None:
                self._in_doubt = was_in_doubt
                return decode_reply(reply, self._where)
            if not is_change and self._foreign_replies >= _MAX_FOREIGN_REPLIES:
                raise self._failure(f"the ipfw-be behind {self._where} is the original, and not netconfig's")
            pause, silence = min(2 * pause, _LONGEST_PAUSE_SECONDS), 1.5 * silence
        raise self._failure(f"vsys gave no reply at {self._where} in {self._timeout:g} s")

    def _open_requests(self, fifos: ExitStack) -> int:
        give_up = time.monotonic() + min(_NO_READER_SECONDS, self._seconds_left())
        while True:
            try:
                return _open_fifo(fifos, self._stem + ".in", os.O_WRONLY)
            except OSError as error:
                # While vsys reopens it, it has no reader, and then another name.
                if error.errno not in (errno.ENXIO, errno.ENOENT) or time.monotonic() > give_up:
                    raise
            time.sleep(_SETTLE_SECONDS)

    def _write(self, requests: int, replies: int, frame: bytes, silence: float) -> bytes:
        """Send as much as is taken. Return what came meanwhile, which is read so that its writer cannot block."""
        poller, unsent, early = select.poll(), memoryview(frame), b""
        poller.register(requests, select.POLLOUT)
        poller.register(replies, select.POLLIN)
        while unsent and (ready := dict(self._poll(poller, silence))):
            if replies in ready:
                if chunk := _read_chunk(replies):
                    early = chunk
                elif chunk is not None:
                    poller.unregister(replies)
            if requests in ready:
                try:
                    unsent = unsent[os.write(requests, unsent[:_CHUNK_BYTES]) :]
                except BlockingIOError:
                    continue
                except BrokenPipeError:
                    break
        return early

    def _read(self, replies: int, call_id: bytes, early: bytes, silence: float) -> bytes | None:
        """Read to the end, which comes when the backend has gone, and return what bore our id."""
        poller, unread, reply = select.poll(), bytearray(early), None
        poller.register(replies, select.POLLIN)
        # A read before the backend has started would look like the end, so it waits for poll.
        while self._poll(poller, silence if reply is None else _LONGEST_PAUSE_SECONDS):
            if (chunk := _read_chunk(replies)) is None:
                continue
            if not chunk or len(unread) > MAX_FRAME_BYTES:
                break
            unread += chunk
            if b"\n" in chunk:
                *lines, unread = unread.split(b"\n")
                frames = dict(filter(None, (unpack(bytes(line)) for line in lines)))
                reply = frames.get(call_id, reply)
                # Ours may say this too, to another caller or to a piece of a torn frame, but it would not keep on.
                self._foreign_replies += any(line.startswith(_FOREIGN_REPLY) for line in lines)
        if reply is not None:
            self._foreign_replies = 0
        return reply

    def _poll(self, poller: select.poll, seconds: float) -> list[tuple[int, int]]:
        left = self._seconds_left()
        return poller.poll(1000 * min(seconds, left)) if left else []

    def _seconds_left(self) -> float:
        return max(0.0, self._deadline - time.monotonic())

    def _failure(self, problem: str) -> NetconfigError:
        if self._in_doubt:
            return unanswered(problem)
        return UnavailableError("backend_unavailable", f"{problem}, so nothing was changed: tell the administrator")


def _open(closer: ExitStack, path: str, flags: int) -> int:
    descriptor = os.open(path, flags | os.O_NONBLOCK)
    closer.callback(os.close, descriptor)
    return descriptor


def _open_fifo(closer: ExitStack, path: str, flags: int) -> int:
    descriptor = _open(closer, path, flags)
    if not stat.S_ISFIFO(os.fstat(descriptor).st_mode):
        raise OSError(errno.EINVAL, f"{os.path.basename(path)} is not a FIFO")
    return descriptor


def _read_chunk(replies: int) -> bytes | None:
    """Return None if another reader was quicker."""
    try:
        return os.read(replies, _CHUNK_BYTES)
    except BlockingIOError:
        return None
