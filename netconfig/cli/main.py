"""The `netconfig` command."""

from __future__ import annotations

import os
import sys
import time
from itertools import takewhile

from netconfig import __version__
from netconfig.api.channel import find_socket, is_vsys
from netconfig.api.client import Client
from netconfig.api.render import render_change, render_links
from netconfig.cli.arguments import Command, find_family, parse_arguments
from netconfig.cli.printing import error_fields, print_error, print_progress, print_result
from netconfig.cli.render_profiles import render_profile, render_profile_change, render_profile_table
from netconfig.cli.render_simulation import render_simulation
from netconfig.shared.errors import NetconfigError, UnavailableError
from netconfig.shared.records import Change

TYPE_CHECKING = False
if TYPE_CHECKING:
    from netconfig.shared.record import Json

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
            if family := find_family(arguments):
                return _run_family(*family)
            _run(parse_arguments(arguments))
        except NetconfigError as error:
            # What follows `--` is the words of another program.
            print_error(error, as_json="--json" in takewhile("--".__ne__, arguments))
            return error.exit_status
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
    return 0


def _run_family(name: str, arguments: list[str]) -> int:
    from importlib import import_module

    from netconfig.cli.commands.invocation import Invocation

    first = next((word for word in arguments if not word.startswith("-")), "")
    if (name, first.lower()) == ("trace", "generate"):
        at = arguments.index(first)
        name, arguments = "trace_generate", [*arguments[:at], *arguments[at + 1 :]]
    elif name == "topology" and first.lower() in ("check", "convert", "generate"):
        name = "topology_maps"
    module = import_module(f"netconfig.cli.commands.{name}")
    invocation = Invocation(name, arguments, module.SWITCHES, module.VALUE_EXAMPLES)
    if "--help" in invocation.flags:
        invocation.print({"help": module.HELP}, [module.HELP])
        return 0
    return int(module.main(invocation))


def _run(command: Command) -> None:
    if command.verb == "help":
        from netconfig.cli.help import HELP

        _print(command, ({"help": HELP}, [HELP]))
    elif command.verb == "version":
        _print(command, ({"version": __version__}, [f"netconfig {__version__}"]))
    elif command.watch:
        _watch(_client(command), command)
    elif command.verb == "show":
        _print(command, _show(_client(command), command.subject))
    elif command.verb.startswith("profile"):
        _print(command, _profile(_client(command), command))
    elif command.verb == "simulate":
        _simulate(_client(command), command)
    else:
        change = _change(_client(command), command)
        _print(command, (change.to_dict(), render_change(change, time.time())))


def _client(command: Command) -> Client:
    return Client(sliver=command.sliver, on_progress=print_progress)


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
        change.notes.append(note)
    return change


def _show(client: Client, subject: str) -> Output:
    if subject != "links":
        lines = client.ipfw_rules() if subject == "rules" else client.ipfw_pipes()
        return {subject: lines}, lines
    links, notes = client.links_and_notes()
    lines = render_links(links, time.time()) or ["no links"]
    if not links and os.geteuid() == 0 and client.sliver is None and not is_vsys(find_socket()):
        lines = ["no links of root's own: add --sliver USER to see a user's"]
    told = {problem for link in links for problem in link.problems}
    fields = {"links": [link.to_dict() for link in links], **({"notes": notes} if notes else {})}
    return fields, [*lines, *(f"note: {note}" for note in notes if note not in told)]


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
            output = error_fields(error), [str(error)]


def _print(command: Command, output: Output) -> None:
    print_result(*output, as_json=command.json)
