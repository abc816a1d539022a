"""Writes the command's results and errors, as text or as JSON."""

from __future__ import annotations

import json
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TextIO

    from netconfig.errors import NetconfigError
    from netconfig.reports import Json


def print_result(fields: Json, lines: list[str], *, as_json: bool) -> None:
    write_lines([json.dumps(fields)] if as_json else lines, sys.stdout)


def print_error(error: NetconfigError, *, as_json: bool) -> None:
    write_lines([f"netconfig: {error}"], sys.stderr)
    if as_json:
        write_lines([json.dumps(error_fields(error))], sys.stdout)


def print_note(note: str) -> None:
    write_lines([f"netconfig: {note}"], sys.stderr)


def error_fields(error: NetconfigError) -> Json:
    return {"error": {"code": error.code, "message": error.message}}


def write_lines(lines: list[str], stream: TextIO | None) -> None:
    """A stream is None if the command was started with it closed."""
    if stream is None:
        return
    # A profile's file name may hold characters that the terminal's encoding lacks.
    encoding = getattr(stream, "encoding", None) or "utf-8"
    text = "".join(f"{line}\n" for line in lines)
    print(text.encode(encoding, "backslashreplace").decode(encoding), end="", file=stream, flush=True)
