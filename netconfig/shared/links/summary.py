"""A profile's figures, as `netconfig profile` reports them."""

import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import replace

from netconfig.shared import records
from netconfig.shared.errors import InvalidInputError
from netconfig.shared.links.model import Direction, round_trip_ns
from netconfig.shared.links.options import LinkOptions, ReadOptions, for_direction, read_with_tables
from netconfig.shared.links.profiles import Profile

_ANY_RATE = ["bw", "1Mbit/s"]


def summarise(profile: Profile, read_options: ReadOptions, tables: dict[str, str] | None = None) -> records.Profile:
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
    rated = {
        side: replace(options, mean_rate_bps=None) if side in needs_rate else options for side, options in read.items()
    }
    return records.Profile(
        name=profile.use.name,
        origin=profile.use.origin,
        description=profile.description,
        source=profile.source,
        pipes={direction: shlex.join(words) for direction, words in profile.sides.items()},
        **vars(figures(rated)),
        needs_rate=bool(needs_rate),
        problem=None,
    )


def figures(pipes: Mapping[Direction, LinkOptions]) -> records.Figures:
    """Say what theory expects of full packets."""
    down = pipes.get("in") or pipes.get("shared")
    up = pipes.get("out") or pipes.get("shared")
    return records.Figures(
        down_bps=down.mean_rate_bps if down else None,
        up_bps=up.mean_rate_bps if up else None,
        round_trip_ns=round_trip_ns({side: options.delay_ns for side, options in pipes.items()}),
        down_loss=_loss(down),
        up_loss=_loss(up),
    )


def summarise_broken(name: str, origin: str, problem: str) -> records.Profile:
    return records.Profile(
        name=name,
        origin=origin,
        description="",
        source="",
        pipes={},
        **vars(figures({})),
        needs_rate=False,
        problem=problem,
    )


def by_name(summaries: Iterable[records.Profile]) -> list[records.Profile]:
    """Sort so that 802.11g-9 comes before 802.11g-12."""
    return sorted(summaries, key=lambda each: re.sub("[0-9]+", lambda digits: digits[0].zfill(20), each.name))


def _loss(options: LinkOptions | None) -> float:
    return float(f"{options.mean_loss:.12g}") if options else 0.0
