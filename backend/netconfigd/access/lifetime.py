"""Lifetimes, as given to `-t`."""

from netconfig.shared.errors import quote
from netconfig.shared.units import DAY_SECONDS, parse_duration
from netconfigd.errors import RequestError

MAX_LIFETIME_DAYS = 3650


def parse_lifetime(text: str) -> int:
    """Return the seconds in a text such as `1h30m`."""
    try:
        seconds = parse_duration(text)
    except ValueError as problem:
        raise _refusal(text, str(problem)) from None
    if seconds < 1:
        raise _refusal(text, "is too short: the least is 1s")
    if seconds > MAX_LIFETIME_DAYS * DAY_SECONDS:
        raise _refusal(text, f"is too long: the most is {MAX_LIFETIME_DAYS}days")
    if not seconds.is_integer():
        raise _refusal(text, f"is not a whole number of seconds: write {round(seconds)}s")
    return int(seconds)


def _refusal(text: str, problem: str) -> RequestError:
    return RequestError("bad_lifetime", f"time {quote(text)} {problem}")
