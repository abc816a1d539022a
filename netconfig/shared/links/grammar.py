"""Splits a link's words at IN, OUT, SHARED and `profile`. What is left are link options, which the engine reads."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from netconfig.shared.errors import InvalidInputError, quote
from netconfig.shared.links.model import DIRECTIONS, Direction

_FORM = "a link is [profile NAME] [IN OPTIONS] [OUT OPTIONS], or SHARED OPTIONS"


@dataclass
class Section:
    """The words that follow one of IN, OUT and SHARED."""

    profile: str | None = None
    options: list[str] = field(default_factory=list)


@dataclass
class LinkWords:
    profile: str | None = None
    sections: dict[Direction, Section] = field(default_factory=dict)


def split_link(words: Sequence[str]) -> LinkWords:
    link = LinkWords()
    section: Section | None = None
    remaining = iter(words)
    for word in remaining:
        if direction := _as_direction(word):
            if direction in link.sections:
                raise _refusal(f"{direction.upper()} appears twice: put all its options after one")
            section = link.sections[direction] = Section()
        elif word.lower() == "profile":
            _set_profile(section or link, next(remaining, ""))
        elif section is None:
            raise _refusal(f"{quote(word)} comes before any IN, OUT or SHARED: {_FORM}, such as IN delay 10ms")
        else:
            section.options.append(word)
    if "shared" in link.sections and len(link.sections) > 1:
        raise _refusal(f"SHARED is one pipe for both directions, so it cannot go with IN or OUT: {_FORM}")
    return link


def _as_direction(word: str) -> Direction | None:
    return next((direction for direction in DIRECTIONS if direction == word.lower()), None)


def _set_profile(target: Section | LinkWords, name: str) -> None:
    if not name or _as_direction(name):
        raise _refusal("'profile' needs a name or a file after it, such as profile 3g")
    if target.profile is not None:
        raise _refusal(f"profile {quote(name)} would replace profile {quote(target.profile)}: give only one")
    target.profile = name


def _refusal(message: str) -> InvalidInputError:
    return InvalidInputError("bad_link", message)
