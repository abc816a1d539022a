"""From a link's words to the options of each pipe, short of what only the engine can read."""

import pytest

from netconfig import InvalidInputError
from netconfig.shared.links.grammar import split_link
from netconfig.shared.links.pipes import choose_profiles, default_queue_bytes, profile_side
from netconfig.shared.links.profiles import parse_profile

PROFILES = {
    "dsl": 'in = "bw 2M"\nout = "bw 1M"',
    "even": 'in = "bw 3M"\nout = "bw 3M"',
    "down": 'in = "bw 4M"',
    "wifi": 'shared = "bw 5M"',
    "wan": 'one-way = ["bw", "6M"]',
}


def options_by_direction(text):
    link = split_link(text.split())
    chosen = choose_profiles(link, lambda name: parse_profile(name, "site", PROFILES[name]))
    found = {direction: profile_side(profile, direction) if profile else [] for direction, profile in chosen.items()}
    for direction, section in link.sections.items():
        found[direction] = found[direction] + section.options
    return {direction: " ".join(words) for direction, words in found.items()}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", {}),
        ("IN delay 1 OUT delay 2", {"in": "delay 1", "out": "delay 2"}),
        ("out delay 2 In delay 1", {"in": "delay 1", "out": "delay 2"}),
        ("IN OUT delay 2", {"in": "", "out": "delay 2"}),
        ("Shared delay 1", {"shared": "delay 1"}),
        ("PROFILE dsl", {"in": "bw 2M", "out": "bw 1M"}),
        ("profile dsl OUT plr 1%", {"in": "bw 2M", "out": "bw 1M plr 1%"}),
        ("profile down OUT delay 2", {"in": "bw 4M", "out": "delay 2"}),
        ("profile dsl IN profile down", {"in": "bw 4M", "out": "bw 1M"}),
        ("OUT delay 2 profile dsl plr 1%", {"out": "bw 1M delay 2 plr 1%"}),
        ("profile wifi SHARED delay 1", {"shared": "bw 5M delay 1"}),
        ("SHARED profile wifi", {"shared": "bw 5M"}),
        ("SHARED profile even", {"shared": "bw 3M"}),
        ("IN profile wifi", {"in": "bw 5M"}),
        ("profile wan", {"out": "bw 6M"}),
        ("IN profile wan OUT profile wan", {"in": "bw 6M", "out": "bw 6M"}),
    ],
)
def test_profiles_come_before_overrides(text, expected):
    assert options_by_direction(text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("delay 10ms", "'delay' comes before any IN, OUT or SHARED"),
        ("profile dsl delay 10ms", "'delay' comes before any IN, OUT or SHARED"),
        ("IN delay 1 in delay 2", "IN appears twice"),
        ("IN delay 1 SHARED delay 2", "cannot go with IN or OUT"),
        ("profile", "needs a name"),
        ("profile IN delay 1", "needs a name"),
        ("profile dsl profile wifi", "give only one"),
        ("profile dsl SHARED delay 1", "change it with IN or OUT"),
        ("profile wifi IN delay 1", "change it with SHARED"),
        ("SHARED profile dsl", "has no SHARED side"),
        ("OUT profile down", "has no OUT side"),
    ],
)
def test_contradictions_are_refused(text, message):
    with pytest.raises(InvalidInputError, match=message) as refusal:
        options_by_direction(text)
    assert refusal.value.code == "bad_link"


@pytest.mark.parametrize(
    ("bits_per_second", "round_trip_ms", "mtu", "expected"),
    [
        (1_600_000, 300, 1500, 75_000),
        (1_000_000, 0, 9000, 450_000),
        (100_000_000, 100, 1500, 1_250_000),
        (1_000_000_000, 2, 1500, 2_500_000),
    ],
)
def test_default_queue_is_50_packets_or_the_bandwidth_delay_product(bits_per_second, round_trip_ms, mtu, expected):
    assert default_queue_bytes(bits_per_second, round_trip_ms * 1_000_000, mtu) == expected
