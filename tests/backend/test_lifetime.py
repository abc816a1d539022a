import pytest

from netconfigd.access.lifetime import parse_lifetime
from netconfigd.errors import RequestError


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("1s", 1),
        ("10min", 600),
        ("1h30m", 5400),
        ("1.5h", 5400),
        ("2hours", 7200),
        ("2 Hours", 7200),
        ("3days", 259_200),
        ("1week", 604_800),
        ("3650d", 315_360_000),
    ],
)
def test_lifetimes_mean_what_they_say(text, seconds):
    assert parse_lifetime(text) == seconds


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("90", "has no unit: write 90s, 90min or 90h"),
        ("1h30", "is not a length of time"),
        ("", "is not a length of time"),
        ("-5s", "is not a length of time"),
        ("BLOCK", "is not a length of time"),
        ("500ms", "unknown unit 'ms'"),
        ("1month", "unknown unit 'month'"),
        ("0s", "the least is 1s"),
        ("2.4s", "write 2s"),
        ("3651days", "the most is 3650days"),
        ("9" * 100 + "s", "is too long"),
    ],
)
def test_bad_lifetimes_are_refused(text, message):
    with pytest.raises(RequestError) as refusal:
        parse_lifetime(text)
    assert refusal.value.code == "bad_lifetime"
    assert message in str(refusal.value)
