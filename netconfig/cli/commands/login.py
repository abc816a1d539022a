"""`netconfig login`"""

import os
import re

from netconfig.api.client import Client
from netconfig.api.render import format_moment, table
from netconfig.cli.arguments import Invocation
from netconfig.cli.printing import print_note
from netconfig.shared.errors import quote
from netconfig.shared.flags import usage_error, whole_number
from netconfig.shared.records import Token

_FLAGS_BY_MODE = {
    "--list": (),
    "--revoke": ("--dry-run",),
    "--token": ("--read-only", "--name", "-t"),
    "login": ("--read-only", "--url"),
}


def login(invocation: Invocation) -> None:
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
        lines = [invocation.did(f"revoked {token.kind} {token.id}") for token in revoked]
        fields = {"revoked": [token.to_dict() for token in revoked], "dry_run": invocation.dry_run}
        invocation.print(fields, lines or ["no tokens"])
    else:
        _issue(invocation, client, is_api=mode == "--token")


def _issue(invocation: Invocation, client: Client, *, is_api: bool) -> None:
    flags, read_only = invocation.flags, "--read-only" in invocation.flags
    if is_api:
        token = client.create_token(flags.get("--name", ""), read_only=read_only, lifetime=invocation.lifetime)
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
