"""Works out each pipe's full settings: a profile's options, the user's, and then the defaults."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field

from netconfig.shared.errors import InvalidInputError, quote
from netconfig.shared.links.grammar import LinkWords, Section
from netconfig.shared.links.model import DIRECTIONS, Direction, PipeSettings, round_trip_ns
from netconfig.shared.links.options import FindTable, LinkOptions, ReadOptions, for_direction, read_with_tables
from netconfig.shared.links.profiles import Profile
from netconfig.shared.record import Json

DEFAULT_QUEUE_PACKETS = 50
MIN_QUEUE_ROUND_TRIP_NS = 20_000_000
SEED_BITS = 32

# Takes what the seed is for: a direction, or "trace".
DrawSeed = Callable[[str], int]


@dataclass(frozen=True)
class ResolvedLink:
    """A link's pipes with every setting decided."""

    pipes: dict[Direction, PipeSettings]
    # The tables that the pipes cite, by the names in their options.
    tables: dict[str, str]
    # The fingerprints of the profiles that the pipes were set from.
    profiles: list[Json] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # The hashes of the user's files that were read, by path.
    sources: dict[str, str] = field(default_factory=dict)
    # All that the parser said of each pipe that it was asked about.
    parsed: dict[Direction, LinkOptions] = field(default_factory=dict)


def resolve_pipes(
    link: LinkWords,
    *,
    find_profile: Callable[[str], Profile],
    find_table: FindTable,
    read_options: ReadOptions,
    draw_seed: DrawSeed,
    replace_seeds: bool = False,
    earlier: Callable[[], Iterable[PipeSettings]] = list,
) -> ResolvedLink:
    """Work out a link's pipes from its words, and give each a queue and seeds unless they are stated.

    `find_table` serves the link's own words, since a profile brings its tables with it. `earlier` gives the pipes
    that these replace, so that a random trace keeps its sequence of states.
    """
    profiles = choose_profiles(link, find_profile)
    stated = {
        direction: _read_stated(
            direction, profile, link.sections.get(direction, Section()).options, read_options, find_table
        )
        for direction, profile in profiles.items()
    }
    round_trip = round_trip_ns({direction: options.delay_ns for direction, options in stated.items()})
    resolved = ResolvedLink({}, {})
    trace_seed: int | None = None
    for direction, options in stated.items():
        words = options.text.split()
        resolved.notes.extend(_trace_notes(direction.upper(), options))
        if options.mean_rate_bps is not None and "queue" not in options.stated:
            words += ["queue", _default_queue(options, round_trip)]
        elif options.queue_ns or options.queue_round_trips:
            words += ["queue", _queue_for_span(direction, options, round_trip)]
        if replace_seeds or options.seed is None:
            words += ["seed", str(draw_seed(direction))]
        if options.wants_trace_seed:
            # One for the whole link, so that its directions are always in the same state.
            if trace_seed is None:
                known = None if replace_seeds else _known_trace_seed(options, stated.values(), earlier())
                trace_seed = draw_seed("trace") if known is None else known
            words += ["trace-seed", str(trace_seed)]
        profile = profiles[direction]
        full = resolved.parsed[direction] = read_options(words, options.tables)
        resolved.pipes[direction] = full.settings(profile.use if profile else None)
        resolved.tables.update(full.tables)
        if profile and profile.fingerprint() not in resolved.profiles:
            resolved.profiles.append(profile.fingerprint())
    return resolved


def _trace_notes(side: str, options: LinkOptions) -> Iterator[str]:
    """Warn of options that a trace overrides. They are not refused, since they may come from a profile."""
    for name in options.replaced_by_states:
        yield f"{side}'s {name} has no effect, since each of its trace's states replaces it: change those instead"
    is_exceeded = options.bandwidth_bps and (options.mean_rate_bps or 0) > options.bandwidth_bps
    if is_exceeded and options.trace and "bw" not in options.replaced_by_states:
        yield f"{side}'s bw is no cap, since its trace's states replace it: lower their rates instead"


def _known_trace_seed(own: LinkOptions, stated: Collection[LinkOptions], earlier: Iterable[PipeSettings]) -> int | None:
    """Return the other direction's trace seed, else the one that the trace was played with, else a stated seed."""
    seeds = [options.trace_seed for options in stated if options.trace == own.trace]
    seeds += (pipe.trace_seed for pipe in earlier if pipe.trace == own.trace)
    seeds += (options.seed for options in stated)
    return next((seed for seed in seeds if seed is not None), None)


def chosen_options(options: LinkOptions, round_trip: int) -> dict[str, str]:
    """Return a resolved pipe's options without a default queue, which should follow a new rate or delay."""
    default = ("queue", _default_queue(options, round_trip))
    return {name: value for name, value in options.stated.items() if (name, value) != default}


def _default_queue(options: LinkOptions, round_trip: int) -> str:
    room = default_queue_bytes(options.mean_rate_bps or 0, round_trip, options.mtu)
    return f"{max(room, options.least_queue_bytes)}B"


def _queue_for_span(direction: Direction, options: LinkOptions, round_trip: int) -> str:
    """Turn a queue in time or in round trips into bytes. The parser sees one pipe, and so not the round trip."""
    span_ns = options.queue_ns or round((options.queue_round_trips or 0) * round_trip)
    if not options.mean_rate_bps or not span_ns:
        lack, remedy = ("delay", "add delay") if options.mean_rate_bps else ("rate", "add bw")
        problem = f"{direction.upper()}'s queue {options.stated['queue']} is no number of bytes without a {lack}"
        raise InvalidInputError("bad_link", f"{problem}: {remedy}, or write a size")
    return f"{max(1, options.mean_rate_bps * span_ns // (8 * 1_000_000_000))}B"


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
        return read_with_tables(for_direction(overrides, direction), read_options, find_table, {})
    words = profile_side(profile, direction)

    def find_cited(name: str) -> str | None:
        return find_table(name) if name in overrides else profile.find_table(name)

    try:
        return read_with_tables(for_direction(words + overrides, direction), read_options, find_cited, {})
    except InvalidInputError as error:
        # A profile may rely on the link for a rate, so it is read alone only to see whose mistake this is.
        alone = for_direction(words, direction)
        if error.details.get("file") not in overrides and _refusal_alone(alone, profile, read_options) == str(error):
            raise profile.blame(words, error) from None
        raise


def _refusal_alone(words: list[str], profile: Profile, read_options: ReadOptions) -> str | None:
    try:
        read_with_tables(words, read_options, profile.find_table, {})
    except InvalidInputError as error:
        return str(error)
    return None
