"""Checks of the flags and words that a user types, for the command line and for the tools that take its flags."""

from collections.abc import Iterable

from netconfig.shared.errors import InvalidInputError, quote


def usage_error(message: str) -> InvalidInputError:
    return InvalidInputError("usage", message)


def unknown_word(what: str, word: str, choices: Iterable[str]) -> InvalidInputError:
    """Return the error for a word that is none of `choices`, which suggests the nearest one."""
    import difflib

    choices = list(choices)
    close = difflib.get_close_matches(word.lower()[:40], choices, n=1, cutoff=0.7)
    advice = f"did you mean '{close[0]}'?" if close else f"write one of {', '.join(choices)}"
    return usage_error(f"unknown {what} {quote(word)}: {advice}")


def refuse_extra(words: list[str], form: str, hint: str = "") -> None:
    """Refuse any `words` that are left over after a command of this `form`."""
    if words:
        raise usage_error(f"unexpected {quote(words[0])} after '{form}': leave it out{hint}")


def whole_number(what: str, text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) <= 15):
        raise usage_error(f"{what} {quote(text)} is not a whole number of at most 15 digits: write, for example, 7")
    return int(text)
