"""One use of a command: its flags and words, and where its result goes."""

from __future__ import annotations

from netconfig.api.client import Client
from netconfig.cli.arguments import take_flags, usage_error, whole_number
from netconfig.cli.printing import print_progress, print_result

TYPE_CHECKING = False
if TYPE_CHECKING:
    from netconfig.shared.record import Json


class Invocation:
    """`after_dashes` is what follows `--`, untouched, or None without one. Only `run` keeps it apart from `words`."""

    def __init__(self, name: str, arguments: list[str], switches: tuple[str, ...], examples: dict[str, str]) -> None:
        end = arguments.index("--") if "--" in arguments else len(arguments)
        self.after_dashes = arguments[end + 1 :] if end < len(arguments) else None
        if name == "run" and self.after_dashes is None and not {"--help", "-h"} & {*arguments}:
            raise usage_error("'run' needs -- before the command, as in 'netconfig run profile 3g -- curl example.org'")
        self.flags, self.words = take_flags(arguments[:end], ("--json", "--help", *switches), examples)
        if name != "run":
            self.words += self.after_dashes or []
        self.json = "--json" in self.flags
        self.dry_run = "--dry-run" in self.flags

    def client(self) -> Client:
        return Client(sliver=self.flags.get("--sliver"), on_progress=print_progress)

    def number(self, flag: str) -> int | None:
        return whole_number(flag, self.flags[flag]) if flag in self.flags else None

    def print(self, fields: Json, lines: list[str]) -> None:
        print_result(fields, [*lines, "dry run: nothing was changed"] if self.dry_run else lines, as_json=self.json)
