"""Writes the command's results and errors, as text or as JSON."""

import json
import sys
from typing import TextIO

from netconfig.shared.errors import NetconfigError
from netconfig.shared.record import Json

# The names of standard output, where a command takes a file to write.
STANDARD_OUTPUT = ("-", "/dev/stdout")

_UPLOAD_PART_BYTES = 2**20
_QUICK_UPLOAD_BYTES = 4 * _UPLOAD_PART_BYTES


def print_result(fields: Json, lines: list[str], *, as_json: bool) -> None:
    write_lines([json.dumps(fields)] if as_json else lines, sys.stdout)


def print_error(error: NetconfigError, *, as_json: bool) -> None:
    write_lines([f"netconfig: {error}"], sys.stderr)
    if as_json:
        write_lines([json.dumps(error_fields(error))], sys.stdout)


def print_note(note: str) -> None:
    write_lines([f"netconfig: {note}"], sys.stderr)


def print_progress(done: int, total: int) -> None:
    """Tell of an upload: on a terminal in place, and elsewhere at each tenth, unless it is over at once."""
    line = f"netconfig: uploading the trace: {done * 100 // total} % of {total / 2**20:.1f} MiB"
    if sys.stderr and sys.stderr.isatty():
        print(f"\r{line}", end="\r\x1b[K" if done == total else "", file=sys.stderr, flush=True)
    elif total > _QUICK_UPLOAD_BYTES and done * 10 // total > (done - _UPLOAD_PART_BYTES) * 10 // total:
        write_lines([line], sys.stderr)


def error_fields(error: NetconfigError) -> Json:
    return {"error": {"code": error.code, "message": error.message}}


def write_lines(lines: list[str], stream: TextIO | None) -> None:
    """Write to a stream, which is None if the command was started with it closed."""
    if stream is None:
        return
    # A profile's file name may hold characters that the terminal's encoding lacks.
    encoding = getattr(stream, "encoding", None) or "utf-8"
    text = "".join(f"{line}\n" for line in lines)
    print(text.encode(encoding, "backslashreplace").decode(encoding), end="", file=stream, flush=True)
