"""A profile's figures, as `netconfig profile` reports them."""

import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import replace

from netconfig.errors import InvalidInputError
from netconfig.resolve.model import Direction, Json, round_trip_ns
from netconfig.resolve.options import LinkOptions, ReadOptions, for_direction, read_with_tables
from netconfig.resolve.profiles import Profile

_ANY_RATE = ["bw", "1Mbit/s"]


def summarise(profile: Profile, read_options: ReadOptions, tables: dict[str, str] | None = None) -> Json:
    """Check the profile and describe it. `tables` gains those that it cites."""
    read: dict[Direction, LinkOptions] = {}
    needs_rate = []
    for direction, words in profile.sides.items():
        cited: dict[str, str] = {}
        full = for_direction(words, direction)
        try:
            read[direction] = read_with_tables(full, read_options, profile.find_table, cited)
        except InvalidInputError as error:
            # A delay profile often leaves the rate to the link, and is sound if any rate completes it.
            try:
                read[direction] = read_with_tables(_ANY_RATE + full, read_options, profile.find_table, cited)
            except InvalidInputError:
                raise profile.blame(words, error) from None
            needs_rate.append(direction)
        if tables is not None:
            tables |= cited
    summary = summarise_broken(profile.use.name, profile.use.origin, None) | {
        "description": profile.description,
        "source": profile.source,
        "pipes": {direction: shlex.join(words) for direction, words in profile.sides.items()},
        "needs_rate": bool(needs_rate),
    }
    return summary | figures(
        {
            side: replace(options, mean_rate_bps=None) if side in needs_rate else options
            for side, options in read.items()
        }
    )


def figures(pipes: Mapping[Direction, LinkOptions]) -> Json:
    """Say what theory expects of full packets. Down is IN, and up is OUT."""
    found: Json = {"down_bps": None, "up_bps": None, "down_loss": 0.0, "up_loss": 0.0}
    for direction, options in pipes.items():
        for way in {"in": ["down"], "out": ["up"], "shared": ["down", "up"]}[direction]:
            found |= {f"{way}_bps": options.mean_rate_bps, f"{way}_loss": float(f"{options.mean_loss:.12g}")}
    return found | {"round_trip_ns": round_trip_ns({side: options.delay_ns for side, options in pipes.items()})}


def summarise_broken(name: str, origin: str, problem: str | None) -> Json:
    return {
        "name": name,
        "origin": origin,
        "description": "",
        "source": "",
        "pipes": {},
        "down_bps": None,
        "up_bps": None,
        "round_trip_ns": 0,
        "down_loss": 0.0,
        "up_loss": 0.0,
        "needs_rate": False,
        "problem": problem,
    }


def by_name(summaries: Iterable[Json]) -> list[Json]:
    """Sort so that 802.11g-9 comes before 802.11g-12."""
    return sorted(summaries, key=lambda each: re.sub("[0-9]+", lambda digits: digits[0].zfill(20), each["name"]))
