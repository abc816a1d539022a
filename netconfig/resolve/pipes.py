"""Works out each pipe's full settings: a profile's options, the user's, and then the defaults."""

from collections.abc import Callable
from dataclasses import dataclass, field

from netconfig.errors import InvalidInputError, quote
from netconfig.resolve.grammar import LinkWords, Section
from netconfig.resolve.model import DIRECTIONS, Direction, Json, PipeSettings, round_trip_ns
from netconfig.resolve.options import FindTable, LinkOptions, ReadOptions, read_with_tables
from netconfig.resolve.profiles import Profile

DEFAULT_QUEUE_PACKETS = 50
MIN_QUEUE_ROUND_TRIP_NS = 20_000_000
SEED_BITS = 32


@dataclass(frozen=True)
class SettledLink:
    pipes: dict[Direction, PipeSettings]
    # The tables that the pipes cite, by the names in their options.
    tables: dict[str, str]
    # The fingerprints of the profiles that the pipes were set from.
    profiles: list[Json] = field(default_factory=list)


def settle_pipes(
    link: LinkWords,
    *,
    find_profile: Callable[[str], Profile],
    find_table: FindTable,
    read_options: ReadOptions,
    draw_seed: Callable[[], int],
    replace_seeds: bool = False,
) -> SettledLink:
    """`find_table` serves the link's own words. A profile brings its tables with it."""
    profiles = choose_profiles(link, find_profile)
    stated = {
        direction: _read_stated(
            direction, profile, link.sections.get(direction, Section()).options, read_options, find_table
        )
        for direction, profile in profiles.items()
    }
    round_trip = round_trip_ns({direction: options.delay_ns for direction, options in stated.items()})
    settled = SettledLink({}, {})
    for direction, options in stated.items():
        words = options.text.split()
        if options.mean_rate_bps is not None and not options.has_queue:
            room = default_queue_bytes(options.mean_rate_bps, round_trip, options.mtu)
            words += ["queue", f"{max(room, options.least_queue_bytes)}B"]
        if replace_seeds or not options.has_seed:
            words += ["seed", str(draw_seed())]
        full, profile = read_options(words, options.tables), profiles[direction]
        settled.pipes[direction] = PipeSettings(
            full.text, full.bandwidth_bps, full.delay_ns, profile.use if profile else None, full.mean_rate_bps
        )
        settled.tables.update(full.tables)
        if profile and profile.fingerprint() not in settled.profiles:
            settled.profiles.append(profile.fingerprint())
    return settled


def default_queue_bytes(rate_bps: int, round_trip: int, mtu: int) -> int:
    """Return room for one bandwidth-delay product, which is what a single TCP flow needs to fill the link."""
    product = rate_bps * max(round_trip, MIN_QUEUE_ROUND_TRIP_NS) // (8 * 1_000_000_000)
    return max(product, DEFAULT_QUEUE_PACKETS * mtu)


def choose_profiles(link: LinkWords, find_profile: Callable[[str], Profile]) -> dict[Direction, Profile | None]:
    """Return the link's directions, each with the profile that it starts from."""
    chosen: dict[Direction, Profile | None] = dict.fromkeys(link.sections)
    if link.profile is not None:
        whole = find_profile(link.profile)
        chosen |= dict.fromkeys(whole.sides, whole)
        if "shared" in chosen and len(chosen) > 1:
            kind, remedy = ("one shared pipe", "SHARED") if "shared" in whole.sides else ("directions", "IN or OUT")
            raise InvalidInputError("bad_link", f"profile {quote(link.profile)} has {kind}: change it with {remedy}")
    for direction, section in link.sections.items():
        if section.profile is not None:
            chosen[direction] = find_profile(section.profile)
    return {direction: chosen[direction] for direction in DIRECTIONS if direction in chosen}


def profile_side(profile: Profile, direction: Direction) -> list[str]:
    """Return the options that a profile gives to one pipe."""
    sides = profile.sides
    if direction in sides:
        return sides[direction]
    if profile.one_way:
        return sides["out"]
    if "shared" in sides:
        return sides["shared"]
    if sides.get("in") == sides.get("out"):
        return sides["in"]
    raise InvalidInputError(
        "bad_link",
        f"profile {quote(profile.use.name)} has no {direction.upper()} side: "
        "to take it whole, put it straight after the selector",
    )


def _read_stated(
    direction: Direction,
    profile: Profile | None,
    overrides: list[str],
    read_options: ReadOptions,
    find_table: FindTable,
) -> LinkOptions:
    if profile is None:
        return read_with_tables(overrides, read_options, find_table, {})
    words = profile_side(profile, direction)

    def find_cited(name: str) -> str | None:
        return find_table(name) if name in overrides else profile.find_table(name)

    try:
        return read_with_tables(words + overrides, read_options, find_cited, {})
    except InvalidInputError as error:
        # A profile may rely on the link for a rate, so it is read alone only to see whose mistake this is.
        if error.details.get("file") not in overrides and _refusal_alone(words, profile, read_options) == str(error):
            raise profile.blame(words, error) from None
        raise


def _refusal_alone(words: list[str], profile: Profile, read_options: ReadOptions) -> str | None:
    try:
        read_with_tables(words, read_options, profile.find_table, {})
    except InvalidInputError as error:
        return str(error)
    return None
