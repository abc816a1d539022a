"""The words for reports that the backend's own code made."""

import time

import pytest

from netconfig.api.render import render_links
from netconfig.shared.units import format_duration
from netconfigd.engine.link_state import describe_link
from netconfigd.model import Gap
from tests.backend.builders import START_MS, link

BUSY = {"packets": 9, "bytes": 900, "drops": {"loss": 2, "queue": 0}, "lateness_us": {"p50": 1, "p99": 2, "max": 3}}


@pytest.fixture(autouse=True)
def utc():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()


def report(counters, gaps=()):
    return describe_link(link("client 80", {"in": 1}), {1: counters}, gaps)


def test_a_busy_link():
    assert render_links([report(BUSY)], START_MS / 1000) == [
        "client 80",
        "  IN          delay 10ms",
        "              9 packets, 900 bytes; dropped 2 by loss",
        "              lateness 1 us median, 2 us p99, 3 us max",
        "  OUT         not emulated",
        "  round trip  10 ms",
        "  expires     2023-11-14 22:14:20 UTC, in 1 min",
        "  fidelity    ok: the emulator kept up",
    ]


@pytest.mark.parametrize("past_the_second_ms", [0, 1, 400, 999])
def test_a_new_link_has_just_its_lifetime_left(past_the_second_ms):
    now_ms = START_MS + past_the_second_ms
    shown = describe_link(link("client 80", {"in": 1}, expires_ms=now_ms + 600_000), {}, [])
    assert any(line.endswith(", in 10 min") for line in render_links([shown], now_ms / 1000))


def test_what_the_model_did_is_named_once_it_has_happened():
    events = {"drops": {"aqm": 1, "channel": 2}, "marked": 3, "duplicated": 4, "corrupted": 5, "reordered": 6}
    assert render_links([report(BUSY | events | {"retries": 7})], 0)[2].strip() == (
        "9 packets, 900 bytes; dropped 1 by queue management, 2 by the channel; "
        "3 marked for congestion, 4 duplicated, 5 corrupted, 6 reordered, 7 retries"
    )


def test_an_idle_link_with_a_gap():
    assert render_links([report({}, [Gap(START_MS, START_MS + 2000)])], 0)[-3:] == [
        "  fidelity    degraded: 1 gap in emulation, up to 2 s in all, while the engine was down",
        "              not emulated from 2023-11-14 22:13:20 UTC to 2023-11-14 22:13:22 UTC",
        "              this link has matched nothing since 2023-11-14 22:13:20 UTC",
    ]


def test_the_api_has_an_attribute_for_every_json_field():
    shown = report(BUSY)
    for each in (shown, shown.pipes["in"], shown.pipes["in"].lateness_us):
        assert set(each.to_dict()) == set(each.field_types())


@pytest.mark.parametrize(
    ("seconds", "text"), [(0, "0 s"), (59, "59 s"), (5400, "1 h 30 min"), (86_401, "1 d"), (90_061, "1 d 1 h")]
)
def test_durations(seconds, text):
    assert format_duration(seconds) == text
