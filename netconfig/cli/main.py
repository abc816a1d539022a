"""The `netconfig` command."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from itertools import takewhile

from netconfig.cli.printing import print_error
from netconfig.shared.errors import NetconfigError

# What a shell reports for a program ended by SIGINT and by SIGPIPE.
_INTERRUPTED_STATUS = 130
_BROKEN_PIPE_STATUS = 141


def main(argv: list[str] | None = None) -> int:
    try:
        return _run(sys.argv[1:] if argv is None else argv)
    except KeyboardInterrupt:
        return _INTERRUPTED_STATUS
    except OSError as error:
        # Otherwise Python would try again at exit to write what is left, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        if isinstance(error, BrokenPipeError):
            os.dup2(1, 2)
            return _BROKEN_PIPE_STATUS
        print(f"netconfig: cannot go on: {error.strerror}", file=sys.stderr)
        return 1


@contextmanager
def _loading_code() -> Iterator[None]:
    """Keep the garbage collector away from modules, now and at exit: it would add a fifth to a command's time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _run(arguments: list[str]) -> int:
    try:
        with _loading_code():
            from netconfig.cli.arguments import parse

            invocation = parse(arguments)
            module, function = invocation.command.handler.split(".")
            handler = getattr(import_module(f"netconfig.cli.commands.{module}"), function)
        return handler(invocation) or 0
    except NetconfigError as error:
        # What follows `--` is the words of another program.
        print_error(error, as_json="--json" in takewhile("--".__ne__, arguments))
        return error.exit_status
