"""A profile: a named set of link options."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from netconfig.shared.errors import InvalidInputError, quote
from netconfig.shared.links.model import DIRECTIONS, Direction, ProfileOrigin, ProfileUse
from netconfig.shared.links.options import FindTable
from netconfig.shared.links.profile_formats import MAX_PROFILE_BYTES
from netconfig.shared.record import Json
from netconfig.shared.text import is_plain_text, without_bom
from netconfig.shared.toml_text import parse_toml

MAX_TEXT_CHARACTERS = 1000

_SIDE_KEYS = (*DIRECTIONS, "one-way")
_KEYS = ("description", "source", *_SIDE_KEYS)
_EXAMPLE = 'in = "bw 2Mbit/s delay 20ms"'


@dataclass(frozen=True)
class Profile:
    use: ProfileUse
    description: str
    source: str
    sides: dict[Direction, list[str]]
    # Like a netem qdisc, it is OUT when taken whole, and serves for any side that names it.
    one_way: bool
    find_table: FindTable
    lines: dict[str, int] = field(default_factory=dict)

    def definition(self) -> Json:
        """Return the keys that `parse_profile` reads back as this profile."""
        sides = {"one-way" if self.one_way else direction: words for direction, words in self.sides.items()}
        return {"description": self.description, "source": self.source, **sides}

    def fingerprint(self) -> Json:
        """Name the profile for a report. The hash is of its definition, so it is the same in every file format."""
        digest = hashlib.sha256(json.dumps(self.definition(), sort_keys=True).encode()).hexdigest()
        return {"name": self.use.name, "origin": self.use.origin, "sha256": digest}

    def blame(self, words: list[str], error: InvalidInputError) -> InvalidInputError:
        """Return the parser's refusal of one side's words as an error in this profile, with its line."""
        key = "one-way" if self.one_way else next(side for side in self.sides if self.sides[side] is words)
        blamed = _malformed(self.use.name, self.lines.get(key), str(error))
        if "file" in error.details and self.use.origin == "file":
            blamed.details = error.details | {"cited_by": self.use.name}
        return blamed


def parse_profile(
    name: str, origin: ProfileOrigin, definition: str | Mapping[str, object], find_table: FindTable = lambda _: None
) -> Profile:
    """Read a profile from its TOML, or from the keys that the TOML would hold."""
    table, lines = _read_toml(name, definition) if isinstance(definition, str) else (definition, {})
    values: dict[str, list[str]] = {}
    for written, value in table.items():
        key, line = written.lower(), lines.get(written)
        if key not in _KEYS:
            raise _malformed(name, line, f"unknown key {quote(written)}: the keys are {', '.join(_KEYS)}")
        if key in values:
            raise _malformed(name, line, f"{quote(key)} is set twice: keep one")
        words = value.split() if isinstance(value, str) else value
        if not isinstance(words, list) or not all(isinstance(word, str) and is_plain_text(word) for word in words):
            raise _malformed(name, line, f"{quote(key)} needs plain text in quotes, such as {_EXAMPLE}")
        if len(" ".join(words)) > MAX_TEXT_CHARACTERS:
            raise _malformed(name, line, f"{quote(key)} is over the limit of {MAX_TEXT_CHARACTERS} characters")
        values[key] = words
    lines = {written.lower(): line for written, line in lines.items()}
    stated = [key for key in _SIDE_KEYS if key in values]
    if not stated:
        raise _malformed(name, None, f"it sets none of in, out and shared: add a line such as {_EXAMPLE}")
    if len(stated) > 1 and stated != ["in", "out"]:
        raise _malformed(name, lines.get(stated[-1]), f"{stated[-1]} cannot go with {stated[0]}: keep one or the other")
    one_way = "one-way" in values
    sides: dict[Direction, list[str]] = (
        {"out": values["one-way"]} if one_way else {side: values[side] for side in DIRECTIONS if side in values}
    )
    description, source = (" ".join(values.get(key, [])) for key in ("description", "source"))
    return Profile(ProfileUse(name, origin), description, source, sides, one_way, find_table, lines)


def _read_toml(name: str, text: str) -> tuple[Json, dict[str, int]]:
    """Return the keys' values, and their lines."""
    if len(text.encode(errors="replace")) > MAX_PROFILE_BYTES:
        raise _malformed(name, None, f"it is larger than the limit of {MAX_PROFILE_BYTES} bytes: shorten it")
    try:
        table = parse_toml(text)
    except ValueError as error:
        place = re.search(r"at line (\d+)", str(error))
        line = int(place[1]) if place else text.rstrip().count("\n") + 1
        cause = str(error).partition(" (at ")[0][:200]
        raise _malformed(name, line, f"this is not TOML ({cause}): write lines such as {_EXAMPLE}") from None
    starts = (re.match(r"""[\s\["']*([\w-]+)["']?\s*[=.\]]""", line) for line in without_bom(text).split("\n"))
    return table, {start[1]: number for number, start in reversed(list(enumerate(starts, 1))) if start}


def _malformed(name: str, line: int | None, problem: str) -> InvalidInputError:
    place = "" if line is None else f" line {line}"
    return InvalidInputError("bad_profile", f"profile {quote(name)}{place}: {problem}")
