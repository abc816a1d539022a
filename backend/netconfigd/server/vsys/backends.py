"""The two programs that a vsys daemon starts, as root, for each call. They decide nothing: netconfigd does."""

import os
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path

from netconfig.shared import vsys_frames
from netconfig.shared.errors import NetconfigError, backend_error
from netconfig.shared.operations import OPERATIONS
from netconfig.shared.protocol import (
    PROTOCOL_VERSION,
    ask_patiently,
    converse,
    decode_reply,
    encode_line,
    explaining_silence,
)
from netconfigd.server.vsys import original
from netconfigd.server.vsys.handover import DIRECT, RELAYED, hand_over

# A caller who stalls must not keep a process of root's. SIGALRM ends it.
_REQUEST_SECONDS = 10
_LIFE_SECONDS = 90
_REPLY_SECONDS = 60


def serve_descriptor(run_dir: Path, sliver: str, descriptor: int) -> None:
    """fd_netconfig: give the caller's connection to netconfigd, and step aside."""
    signal.alarm(_LIFE_SECONDS)
    with socket.socket(fileno=descriptor) as connection:
        try:
            hand_over(run_dir, DIRECT, sliver, connection)
        except NetconfigError as error:
            with suppress(OSError):
                connection.sendall(_refusal(error))


def serve_fifos(run_dir: Path, sliver: str) -> None:
    """ipfw-be: answer the line on stdin, which is our client's frame or the original's request."""
    # vsys leaves us other slices' FIFOs.
    for name in os.listdir("/proc/self/fd"):
        if int(name) > 2:
            with suppress(OSError):
                os.close(int(name))
    signal.alarm(_REQUEST_SECONDS)
    line = sys.stdin.buffer.readline(vsys_frames.MAX_FRAME_BYTES)
    signal.alarm(_LIFE_SECONDS)
    if frame := vsys_frames.unpack(line):
        call_id, request = frame
        try:
            reply = _relay(run_dir, sliver, request)
        except NetconfigError as error:
            reply = _refusal(error)
        output = vsys_frames.pack(call_id, reply)
    elif line.strip() and vsys_frames.MARK not in line:
        lines = original.answer(line, lambda request: _call(run_dir, sliver, request))
        output = "".join(f"{each}\n" for each in lines).encode(errors="backslashreplace")
    else:
        # One of vsys's races gave us nothing, or a torn frame. Our client sends it again.
        return
    with suppress(BrokenPipeError), open(1, "wb", closefd=False) as replies:
        os.set_blocking(1, True)
        replies.write(output)


def _relay(run_dir: Path, sliver: str, request: bytes) -> bytes:
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            hand_over(run_dir, RELAYED, sliver, theirs)
        return converse(ours, request.partition(b"\n")[0] + b"\n", _REPLY_SECONDS)


def _call(run_dir: Path, sliver: str, request: original.Json) -> original.Json:
    line = encode_line({"version": PROTOCOL_VERSION, **request})
    may_change = OPERATIONS[request["op"]].access.effect != "reads" and not request.get("dry_run")
    with explaining_silence(may_change=may_change):
        reply = ask_patiently(lambda: decode_reply(_relay(run_dir, sliver, line), str(run_dir)), _REQUEST_SECONDS)
    if not reply["ok"]:
        raise backend_error(**reply["error"])
    return reply


def _refusal(error: NetconfigError) -> bytes:
    return encode_line({"version": PROTOCOL_VERSION, "ok": False, "error": {"code": error.code, "message": str(error)}})
