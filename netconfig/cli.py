"""The `netconfig` command."""

from __future__ import annotations

import json
import os
import sys
import time

from netconfig import __version__
from netconfig.arguments import Command, parse_arguments
from netconfig.client import Client
from netconfig.errors import NetconfigError, UnavailableError
from netconfig.render import render_change, render_links
from netconfig.render_profiles import render_profile, render_profile_change, render_profile_table
from netconfig.render_simulation import render_simulation
from netconfig.reports import Change

TYPE_CHECKING = False
if TYPE_CHECKING:
    from netconfig.reports import Json

    # A result both ways: for --json, and as lines of text.
    Output = tuple[Json, list[str]]

WATCH_SECONDS = 1

# What a shell reports for a program ended by SIGINT and by SIGPIPE.
_INTERRUPTED_STATUS = 130
_BROKEN_PIPE_STATUS = 141
_CLEAR_SCREEN = "\x1b[H\x1b[2J"


def main(argv: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if argv is None else argv
    try:
        try:
            _run(parse_arguments(arguments))
        except NetconfigError as error:
            _print_error(error, as_json="--json" in arguments)
            return error.exit_status
    except KeyboardInterrupt:
        return _INTERRUPTED_STATUS
    except OSError as error:
        # Otherwise Python would try again at exit to write what is left, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        if isinstance(error, BrokenPipeError):
            return _BROKEN_PIPE_STATUS
        print(f"netconfig: cannot go on: {error.strerror}", file=sys.stderr)
        return 1
    return 0


def _run(command: Command) -> None:
    if command.verb == "help":
        from netconfig.help import HELP

        _print(command, ({"help": HELP}, [HELP]))
    elif command.verb == "version":
        _print(command, ({"version": __version__}, [f"netconfig {__version__}"]))
    elif command.watch:
        _watch(Client(sliver=command.sliver), command)
    elif command.verb == "show":
        _print(command, _show(Client(sliver=command.sliver), command.subject))
    elif command.verb.startswith("profile"):
        _print(command, _profile(Client(sliver=command.sliver), command))
    elif command.verb == "simulate":
        _simulate(Client(sliver=command.sliver), command)
    else:
        change = _change(Client(sliver=command.sliver), command)
        _print(command, (change.to_dict(), render_change(change, time.time())))


def _change(client: Client, command: Command) -> Change:
    link, lifetime, dry_run = (command.type, command.selector), command.lifetime, command.dry_run
    if command.verb == "config":
        return client.configure(*link, command.words, lifetime=lifetime, dry_run=dry_run)
    if command.verb == "reset":
        return client.reset(*link, lifetime=lifetime, dry_run=dry_run)
    if command.verb == "delete":
        return client.delete(*link, dry_run=dry_run)
    if command.verb == "delete all":
        return client.delete_all(dry_run=dry_run)
    change = client.refresh(*link, lifetime=lifetime, dry_run=dry_run)
    if command.words:
        note = "refresh only renews the lifetime, so the options after the selector were ignored; config applies them"
        return Change(change.to_dict() | {"notes": [*change.notes, note]})
    return change


def _show(client: Client, subject: str) -> Output:
    if subject != "links":
        lines = client.ipfw_rules() if subject == "rules" else client.ipfw_pipes()
        return {subject: lines}, lines
    links = client.links()
    if links:
        return {"links": [link.to_dict() for link in links]}, render_links(links, time.time())
    if os.geteuid() == 0 and client.sliver is None:
        return {"links": []}, ["no links of root's own: add --sliver USER to see a user's"]
    return {"links": []}, ["no links"]


def _profile(client: Client, command: Command) -> Output:
    if command.verb == "profile list":
        profiles = client.profiles(on_offline=_note_offline)
        return {"profiles": [profile.to_dict() for profile in profiles]}, render_profile_table(profiles)
    name = command.words[0]
    if command.verb == "profile show":
        profile = client.profile(name, on_offline=_note_offline)
        return {"profile": profile.to_dict()}, render_profile(profile)
    if command.verb == "profile add":
        change = client.add_profile(name, command.words[1], dry_run=command.dry_run)
    else:
        change = client.delete_profile(name, dry_run=command.dry_run)
    return change.to_dict(), render_profile_change(change)


def _note_offline(reason: NetconfigError) -> None:
    print(
        f"netconfig: note: stored profiles are left out, as no backend can give them ({reason.code})", file=sys.stderr
    )


def _simulate(client: Client, command: Command) -> None:
    if not command.fates:
        simulation = client.simulate(command.words, command.load, seed=command.seed)
        _print(command, (simulation.to_dict(), render_simulation(simulation)))
        return
    pipes = client.write_fates(sys.stdout, command.words, command.load, seed=command.seed, as_json=command.json)
    sys.stdout.flush()
    # Apart from the fates, so that those stay a plain table and the run can still be repeated.
    for direction, options in pipes.items():
        print(direction.upper(), options, file=sys.stderr)


def _watch(client: Client, command: Command) -> None:
    """Show again and again. Once the backend has answered, ride out its restarts."""
    output = _show(client, command.subject)
    while True:
        fields, lines = output
        if sys.stdout and sys.stdout.isatty():
            _print(command, (fields, [_CLEAR_SCREEN + time.strftime("%H:%M:%S, Ctrl-C to stop"), "", *lines]))
        else:
            _print(command, (fields, [*lines, ""]))
        time.sleep(WATCH_SECONDS)
        try:
            output = _show(client, command.subject)
        except UnavailableError as error:
            output = _error_fields(error), [str(error)]


def _print(command: Command, output: Output) -> None:
    fields, lines = output
    _write_lines([json.dumps(fields)] if command.json else lines)


def _print_error(error: NetconfigError, *, as_json: bool) -> None:
    print(f"netconfig: {error}", file=sys.stderr)
    if as_json:
        _write_lines([json.dumps(_error_fields(error))])


def _error_fields(error: NetconfigError) -> Json:
    return {"error": {"code": error.code, "message": error.message}}


def _write_lines(lines: list[str]) -> None:
    # A profile's file name may hold characters that the terminal's encoding lacks.
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    text = "".join(f"{line}\n" for line in lines)
    print(text.encode(encoding, "backslashreplace").decode(encoding), end="", flush=True)
