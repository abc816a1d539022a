"""Flags that take a length of time, spelt as for `-t`."""

import time

import pytest

from netconfig.cli.commands.admin import _moment
from netconfig.cli.commands.capture import _seconds
from netconfig.shared.errors import InvalidInputError


@pytest.mark.parametrize(("text", "seconds"), [("1h30m", 5400), ("2hours", 7200), ("1.5s", 1.5), ("250ms", 0.25)])
def test_a_capture_takes_the_times_of_a_lifetime_and_shorter_ones(text, seconds):
    assert _seconds(text) == seconds


@pytest.mark.parametrize(("text", "message"), [("30", "has no unit: write 30s"), ("soon", "is not a length of time")])
def test_a_bad_time_is_a_usage_error(text, message):
    with pytest.raises(InvalidInputError, match=f"--time '{text}' {message}") as refusal:
        _seconds(text)
    assert refusal.value.code == "usage"


@pytest.mark.parametrize(("text", "seconds"), [("1h30m", 5400), ("1.5h", 5400), ("3days", 259_200)])
def test_the_audit_goes_back_by_a_length_of_time(text, seconds):
    before = time.time()
    assert before - seconds <= _moment("--since", {"--since": text}) <= time.time() - seconds


def test_the_audit_also_goes_back_to_a_date():
    assert _moment("--since", {"--since": "1970-01-02T00:00Z"}) == 86_400
    with pytest.raises(InvalidInputError, match="'5ms' is not a time"):
        _moment("--since", {"--since": "5ms"})
