"""The file being read: its name and hints, and what has been assumed about it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from netconfig.shared.errors import InvalidInputError
from netconfig.tools.files import refusal
from netconfig.tools.traces.hints import Hints
from netconfig.tools.traces.recording import EntryError


@dataclass
class Source:
    """The file being read. `is_named` is False for an upload, beside which nothing may be opened."""

    path: str
    hints: Hints
    is_named: bool
    notes: list[str] = field(default_factory=list)

    def refusal(self, problem: str, line: int | None = None) -> InvalidInputError:
        return refusal(self.path, problem, line)

    def command(self, flags: Mapping[str, str]) -> str:
        return self.hints.command(self.path, flags)

    def allow_only(self, format_name: str, *flags: str) -> None:
        """Refuse a hint that would be ignored."""
        for flag in self.hints.flags():
            if flag not in ("--from", *flags):
                raise self.refusal(f"{flag} has no meaning for this format ({format_name}): leave it out")

    @contextmanager
    def at_lines(self, numbers: Sequence[int] = ()) -> Iterator[None]:
        """Give a builder's complaint the line of its entry."""
        try:
            yield
        except EntryError as error:
            raise self.refusal(str(error), None if error.index is None else numbers[error.index]) from None
