"""Makes and rearranges the words of an edge's link. Their values are the engine's to read."""

import math
import os
import re
from collections.abc import Callable

from netconfig.shared.units import BILLION, format_decimal

Words = tuple[str, ...]


_DIRECTIONS = ("in", "out", "shared")
_FILE_OPTIONS = ("profile", "trace", "distribution", "airtime")
_PATH = re.compile(r"/|\.[A-Za-z]+$")


def option_words(rate_bps: int | None = None, delay_ns: int | None = None, loss_billionths: int = 0) -> Words:
    """Spell link options from numbers. No word is copied from a file, so a file cannot slip in other options."""
    words: list[str] = []
    if rate_bps is not None:
        prefix, power = next(each for each in (("G", 9), ("M", 6), ("K", 3), ("", 0)) if rate_bps >= 10 ** each[1])
        words += ["bw", f"{format_decimal(rate_bps, power)}{prefix}bit/s"]
    if delay_ns is not None:
        words += ["delay", f"{format_decimal(delay_ns, 6)}ms"]
    if loss_billionths:
        words += ["plr", format_decimal(loss_billionths, 9)]
    return tuple(words)


def loss_of_each_half(billionths: int) -> int:
    """Return what each of two like hops loses, if together they lose so much."""
    return round((1 - math.sqrt(1 - billionths / BILLION)) * BILLION)


def both_ways(out: Words, back: Words) -> Words:
    return out if out == back else ("OUT", *out, "IN", *back)


def names_direction(link: Words) -> bool:
    return any(word.lower() in _DIRECTIONS for word in link)


def with_absolute_paths(link: Words, directory: str) -> Words:
    """Anchor a link's files at `directory`. A profile or a shape is a file if it looks like one, or is there."""

    def anchor(option: str, word: str) -> str:
        if word.startswith("table:") or (option, word.lower()) == ("trace", "off"):
            return word
        path = os.path.normpath(os.path.join(directory, word))
        return path if option in ("trace", "airtime") or _PATH.search(word) or os.path.isfile(path) else word

    return _with_files(link, anchor)


def with_relative_paths(link: Words, directory: str) -> Words:
    def relate(_: str, word: str) -> str:
        if not os.path.isabs(word):
            return word
        path = os.path.relpath(word, directory)
        return path if "/" in path else f"./{path}"

    return _with_files(link, relate)


def _with_files(link: Words, change: Callable[[str, str], str]) -> Words:
    words, at = list(link), 0
    while at + 1 < len(words):
        if (option := words[at].lower()) in _FILE_OPTIONS and words[at + 1].lower() not in _DIRECTIONS:
            at += 1
            words[at] = change(option, words[at])
        at += 1
    return tuple(words)
