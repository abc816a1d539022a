"""`netconfig login`"""

from __future__ import annotations

import os
import re

from netconfig.api.render import format_moment, table
from netconfig.cli.arguments import refuse_extra, usage_error, whole_number
from netconfig.cli.printing import print_note
from netconfig.shared.errors import quote

TYPE_CHECKING = False
if TYPE_CHECKING:
    from netconfig.api.client import Client
    from netconfig.cli.commands.invocation import Invocation
    from netconfig.shared.records import Token

SWITCHES = ("--token", "--read-only", "--list", "--dry-run")
VALUE_EXAMPLES = {
    "--sliver": "alice",
    "--url": "http://localhost:9000",
    "--name": "grafana",
    "-t": "90days",
    "--revoke": "12",
}
HELP = """\
usage: netconfig login [--read-only] [--url URL]                       print a link that logs you in to the dashboard
       netconfig login --token [--read-only] [--name NAME] [-t TIME]   print a token for its API
       netconfig login --list                                          your tokens and sessions
       netconfig login --revoke ID|all

A link works once, within five minutes. A token lasts a year unless -t is given, and is shown only once.
Root gets an administrator's, under sudo too, unless it names a --sliver.

  --url URL    where your browser finds the dashboard, such as the near end of an ssh -L tunnel

examples:
  netconfig login
  curl -H "Authorization: Bearer $(netconfig login --token -t 1h)" http://127.0.0.1:8470/api/v1/links
  sudo netconfig login --token --read-only --name prometheus"""

_FLAGS_BY_MODE = {
    "--list": (),
    "--revoke": ("--dry-run",),
    "--token": ("--read-only", "--name", "-t"),
    "login": ("--read-only", "--url"),
}


def main(invocation: Invocation) -> int:
    refuse_extra(invocation.words, "login")
    flags = invocation.flags
    mode = next((mode for mode in _FLAGS_BY_MODE if mode in flags), "login")
    for flag in flags.keys() - {mode, "--json", "--sliver", *_FLAGS_BY_MODE[mode]}:
        raise usage_error(f"{flag} does not go with {mode if mode in flags else 'a login link'}: leave it out")
    # Whoever types sudo here wants the administrator's view.
    os.environ.pop("SUDO_UID", None)
    client = invocation.client()
    if mode == "--list":
        tokens = client.tokens()
        invocation.print({"tokens": [token.to_dict() for token in tokens]}, _listing(tokens))
    elif mode == "--revoke":
        wanted = None if flags[mode].lower() == "all" else whole_number(mode, flags[mode])
        revoked = client.revoke_token(wanted, dry_run=invocation.dry_run)
        lines = [f"{'would have ' * invocation.dry_run}revoked {token.kind} {token.id}" for token in revoked]
        fields = {"revoked": [token.to_dict() for token in revoked], "dry_run": invocation.dry_run}
        invocation.print(fields, lines or ["no tokens"])
    else:
        _issue(invocation, client, is_api=mode == "--token")
    return 0


def _issue(invocation: Invocation, client: Client, *, is_api: bool) -> None:
    flags, read_only = invocation.flags, "--read-only" in invocation.flags
    if is_api:
        token = client.create_token(flags.get("--name", ""), read_only=read_only, lifetime=flags.get("-t"))
        advice = f"it is shown only once; 'netconfig login --revoke {token.id}' ends it"
    else:
        if "--url" in flags and not re.fullmatch(r"https?://[!-~]+", flags["--url"]):
            raise usage_error(
                f"--url {quote(flags['--url'])} is not an address: write one such as http://localhost:9000"
            )
        token = client.login(read_only=read_only, url=flags.get("--url"))
        advice = "it works once; from another machine, reach it with ssh -L"
    # Only the secret goes to standard output, so that a script can take it.
    invocation.print(token.to_dict(), [token.url or token.token or ""])
    if not invocation.json:
        print_note(f"{_rights(token)}, until {format_moment(token.expires)}: {advice}")


def _rights(token: Token) -> str:
    return ("administrator" if token.administrator else f"sliver {token.sliver}") + ", read-only" * token.read_only


def _listing(tokens: list[Token]) -> list[str]:
    rows = [[str(each.id), each.kind, _rights(each), format_moment(each.expires), each.name] for each in tokens]
    return table(["ID", "KIND", "FOR", "EXPIRES", "NAME"], rows) if rows else ["no tokens"]
