"""Lifetimes, as given to `-t`."""

import re
from fractions import Fraction

from netconfig.errors import quote
from netconfigd.errors import RequestError

DAY_SECONDS = 86_400
MAX_LIFETIME_DAYS = 3650

_MAX_CHARACTERS = 64
_UNIT_SECONDS = {
    name: seconds
    for seconds, names in (
        (1, "s sec secs second seconds"),
        (60, "m min mins minute minutes"),
        (3600, "h hr hrs hour hours"),
        (DAY_SECONDS, "d day days"),
        (7 * DAY_SECONDS, "w week weeks"),
    )
    for name in names.split()
}
_NUMBER = r"[0-9]+(?:\.[0-9]+)?"
_TERM = re.compile(rf"({_NUMBER}) ?([a-z]+) ?")
_EXAMPLES = "write one such as 30s, 10min, 1h30m, 2hours, 3days or 1week"


def parse_lifetime(text: str) -> int:
    """Return the seconds in a text such as `1h30m`."""
    lowered = text.lower()
    if len(text) > _MAX_CHARACTERS:
        raise _refusal(text, f"is too long: {_EXAMPLES}")
    if re.fullmatch(_NUMBER, lowered):
        raise _refusal(text, f"has no unit: write {text}s, {text}min or {text}h")
    if not re.fullmatch(f"(?:{_TERM.pattern})+", lowered):
        raise _refusal(text, f"is not a length of time: {_EXAMPLES}")
    seconds = Fraction(0)
    for number, unit in _TERM.findall(lowered):
        if unit not in _UNIT_SECONDS:
            raise _refusal(text, f"has the unknown unit {quote(unit)}: use s, min, h, days or weeks")
        seconds += Fraction(number) * _UNIT_SECONDS[unit]
    if seconds < 1:
        raise _refusal(text, "is too short: the least is 1s")
    if seconds > MAX_LIFETIME_DAYS * DAY_SECONDS:
        raise _refusal(text, f"is too long: the most is {MAX_LIFETIME_DAYS}days")
    if seconds.denominator != 1:
        raise _refusal(text, f"is not a whole number of seconds: write {round(seconds)}s")
    return int(seconds)


def _refusal(text: str, problem: str) -> RequestError:
    return RequestError("bad_lifetime", f"time {quote(text)} {problem}")
