"""Runs `ipfw` as the user, for what needs neither root nor an engine."""

import json
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from netconfig.shared.errors import InvalidInputError, NetconfigError, UnavailableError
from netconfig.shared.links.options import ReadOptions, decode_options
from netconfig.shared.programs import find_program
from netconfig.shared.record import Json

_PROTOCOL_VERSION = 1
_BAD_INPUT_STATUSES = (64, 65, 66)


def find_ipfw() -> str:
    program = find_program("ipfw")
    if program is None:
        raise _unavailable("ipfw is neither beside netconfig, nor on PATH, nor in an sbin directory")
    return program


@contextmanager
def offline_parser() -> Iterator[ReadOptions]:
    """Give the engine's own parser of link options."""
    with ask_offline() as ask:
        yield lambda words, tables: decode_options(ask(words=words, files=tables))


@contextmanager
def ask_offline() -> Iterator[Callable[..., Json]]:
    """Give a function that takes the fields of the engine protocol's `link_options`, and returns the reply."""
    with _running(["offline"]) as process:

        def ask(**fields: object) -> Json:
            assert process.stdin is not None
            assert process.stdout is not None
            request = {"version": _PROTOCOL_VERSION, "op": "link_options", **fields}
            try:
                print(json.dumps(request), file=process.stdin, flush=True)
                reply: Json = json.loads(process.stdout.readline())
            except (OSError, ValueError):
                raise _unavailable(f"{find_ipfw()} does not answer as netconfig's ipfw does") from None
            return reply

        yield ask


def trace_course(text: str) -> dict[str, Json]:
    """Return, for each side of a graph or a timeline, its means and one way through it."""
    courses = {}
    with ask_offline() as ask:
        for side in ("downlink", "uplink"):
            reply = ask(words=["trace", "FILE", "trace-side", side], files={"FILE": text}, course=True)
            if not reply["ok"]:
                raise InvalidInputError("bad_trace", reply["error"]["message"].removeprefix("trace FILE: "))
            if "trace-side" not in decode_options(reply).stated:
                return {"both": reply["course"]}
            courses[side] = reply["course"]
    return courses


def simulation_lines(arguments: Sequence[str]) -> Iterator[str]:
    """Give the lines of `ipfw simulate` as they come, and raise its refusal if it has one."""
    with _running(["simulate", *arguments]) as process:
        assert process.stdout is not None
        assert process.stderr is not None
        yield from process.stdout
        # What follows a blank line is the usage of ipfw, which the user did not run.
        message = " ".join(process.stderr.read().partition("\n\n")[0].split()).removeprefix("ipfw: ")
        if process.wait() in _BAD_INPUT_STATUSES:
            raise InvalidInputError("bad_load", message)
        if process.returncode:
            raise NetconfigError(
                "simulation_failed", f"ipfw simulate ended with status {process.returncode}: {message}"
            )


@contextmanager
def _running(arguments: Sequence[str]) -> Iterator["subprocess.Popen[str]"]:
    program, pipe = find_ipfw(), subprocess.PIPE
    try:
        process = subprocess.Popen(
            [program, *arguments], stdin=pipe, stdout=pipe, stderr=pipe, encoding="utf-8", errors="replace"
        )
    except OSError as error:
        raise _unavailable(f"cannot run {program} ({error.strerror})") from None
    try:
        yield process
    finally:
        process.kill()
        with suppress(BrokenPipeError):
            process.communicate()


def _unavailable(problem: str) -> UnavailableError:
    return UnavailableError("ipfw_unavailable", f"{problem}: install the netconfig-emulator wheel, which holds it")
