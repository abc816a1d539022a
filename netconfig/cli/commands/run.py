"""`netconfig run`"""

import os
import shlex
import sys

from netconfig.api.backend import Backend, find_backend
from netconfig.api.report_file import PastRun, read_past_run
from netconfig.api.run_plan import RunSpec
from netconfig.api.run_watcher import capture_to_file
from netconfig.api.runs import plan_run
from netconfig.cli.arguments import Invocation
from netconfig.cli.commands.links import print_change
from netconfig.cli.printing import STANDARD_OUTPUT, print_progress
from netconfig.cli.running import REPLY_SECONDS, Manner, exit_like, run_in_foreground, tell
from netconfig.cli.sudo import hand_back_to_user
from netconfig.cli.table import LINK_TYPES
from netconfig.shared.errors import quote
from netconfig.shared.flags import usage_error


def run_command(invocation: Invocation) -> int:
    if (status := hand_back_to_user()) is not None:
        return status
    flags = invocation.flags
    past = read_past_run(flags["--like"]) if "--like" in flags else None
    spec = _new_spec(invocation) if past is None else _repeated_spec(invocation, past)
    _check_outputs(flags)
    if "--capture" in flags:
        spec = spec._replace(capture=capture_to_file(flags["--capture"], invocation.number("--snap")))
    with find_backend(REPLY_SECONDS, print_progress).for_runs(are_plain=spec.server is None) as backend:
        returncode = _run(invocation, backend, spec._replace(report=flags.get("--report")), past)
    return exit_like(returncode)


def _run(invocation: Invocation, backend: Backend, spec: RunSpec, past: PastRun | None) -> int:
    plan = plan_run(backend, spec)
    if past:
        past.check_same(plan.preview)
        plan.preview.notes += past.notes
    if invocation.dry_run:
        print_change(invocation, plan.preview)
        return 0
    if not invocation.json:
        tell([f"netconfig: note: {note}" for note in plan.preview.notes])
    return run_in_foreground(plan, Manner(as_json=invocation.json, strict="--strict" in invocation.flags))


def _new_spec(invocation: Invocation) -> RunSpec:
    link, flags = invocation.words, invocation.flags
    if link[0].lower() in LINK_TYPES:
        raise usage_error(
            "'run' takes a link with no type, and any selector after --to, such as 'run profile 3g --to 443 -- COMMAND'"
        )
    return RunSpec(
        link,
        invocation.after_dashes,
        to=flags.get("--to", "any"),
        tolerance=flags.get("--tolerance"),
        seed=invocation.number("--seed"),
        server=flags.get("--server"),
    )


def _repeated_spec(invocation: Invocation, past: PastRun) -> RunSpec:
    """A report may come from anyone, so what it holds is run only once the user has read it and agreed."""
    flags, report = invocation.flags, past.report
    if invocation.words or "--seed" in flags:
        raise usage_error("--like takes the link and its seeds from the report: leave them out")
    command, server = invocation.after_dashes, flags.get("--server")
    stored = [] if report.server is None else ["--server", report.server]
    stored += ["--", *report.command] if report.command else []
    if stored:
        tell([f"netconfig: the report's own command was: {_as_typed(stored)}"])
    if not command or (server is None and report.server is not None):
        if not (command or report.command):
            raise usage_error("the report is of a standing link, and has no command: give one after --")
        if not invocation.dry_run:
            missing = ["--server"] if server is None and report.server is not None else []
            missing += [] if command else ["a command after --"]
            _confirm("its server" if command else "it", " and ".join(missing))
        command, server = command or report.command or [], server or report.server
    return RunSpec(
        past.words,
        command,
        to=flags.get("--to", report.link.selector if server is None else "any"),
        tolerance=flags.get("--tolerance", past.tolerance),
        server=server,
        files=past.files,
    )


def _confirm(what: str, missing: str) -> None:
    refusal = usage_error(f"a report's commands are run only if you give them: add {missing}, as shown above")
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr and sys.stderr.isatty()):
        raise refusal
    print(f"netconfig: run {what} as you, with all your rights? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise refusal


def _as_typed(words: list[str]) -> str:
    """Quote for the shell, and so that no control character can hide a part."""

    def escaped(word: str) -> str:
        text = os.fsencode(word).decode("latin-1").encode("unicode_escape").decode().replace("'", r"\'")
        return f"$'{text}'"

    return " ".join(shlex.quote(word) if word.isprintable() else escaped(word) for word in words)


def _check_outputs(flags: dict[str, str]) -> None:
    if "--snap" in flags and "--capture" not in flags:
        raise usage_error("--snap is for a capture: add --capture FILE")
    if flags.get("--capture") in STANDARD_OUTPUT:
        raise usage_error("standard output is the command's: give --capture a file")
    paths = [os.path.realpath(flags[flag]) for flag in ("--like", "--report", "--capture") if flag in flags]
    for path in paths:
        if paths.count(path) > 1 and not path.startswith("/dev/"):
            raise usage_error(f"two flags name {quote(path)}, and one would overwrite the other: name another file")
