"""Works out each pipe's full settings: a profile's options, the user's, and then the defaults."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from netconfigd.errors import RequestError, quote
from netconfigd.grammar import LinkWords, Section
from netconfigd.model import DIRECTIONS, Direction, PipeSettings, round_trip_ns
from netconfigd.profiles import Profile

DEFAULT_QUEUE_PACKETS = 50
MIN_QUEUE_ROUND_TRIP_NS = 20_000_000


@dataclass(frozen=True)
class LinkOptions:
    """Link options as the engine understood them."""

    text: str
    bandwidth_bps: int | None
    delay_ns: int
    mtu: int
    has_queue: bool
    has_seed: bool


ReadOptions = Callable[[Sequence[str]], LinkOptions]


def settle_pipes(
    link: LinkWords,
    find_profile: Callable[[str], Profile],
    read_options: ReadOptions,
    draw_seed: Callable[[], int],
) -> dict[Direction, PipeSettings]:
    profiles = choose_profiles(link, find_profile)
    stated = {
        direction: _read_stated(direction, profile, link.sections.get(direction, Section()).options, read_options)
        for direction, profile in profiles.items()
    }
    round_trip = round_trip_ns({direction: options.delay_ns for direction, options in stated.items()})
    settings = {}
    for direction, options in stated.items():
        words = options.text.split()
        if options.bandwidth_bps and not options.has_queue:
            words += ["queue", f"{default_queue_bytes(options.bandwidth_bps, round_trip, options.mtu)}B"]
        if not options.has_seed:
            words += ["seed", str(draw_seed())]
        profile = profiles[direction]
        settings[direction] = PipeSettings(
            read_options(words).text, options.bandwidth_bps, options.delay_ns, profile.use if profile else None
        )
    return settings


def default_queue_bytes(bandwidth_bps: int, round_trip: int, mtu: int) -> int:
    """Return room for one bandwidth-delay product, which is what a single TCP flow needs to fill the link."""
    product = bandwidth_bps * max(round_trip, MIN_QUEUE_ROUND_TRIP_NS) // (8 * 1_000_000_000)
    return max(product, DEFAULT_QUEUE_PACKETS * mtu)


def choose_profiles(link: LinkWords, find_profile: Callable[[str], Profile]) -> dict[Direction, Profile | None]:
    """Return the link's directions, each with the profile that it starts from."""
    chosen: dict[Direction, Profile | None] = dict.fromkeys(link.sections)
    if link.profile is not None:
        whole = find_profile(link.profile)
        chosen |= dict.fromkeys(whole.sides, whole)
        if "shared" in chosen and len(chosen) > 1:
            kind, remedy = ("one shared pipe", "SHARED") if "shared" in whole.sides else ("directions", "IN or OUT")
            raise RequestError("bad_link", f"profile {quote(link.profile)} has {kind}: change it with {remedy}")
    for direction, section in link.sections.items():
        if section.profile is not None:
            chosen[direction] = find_profile(section.profile)
    return {direction: chosen[direction] for direction in DIRECTIONS if direction in chosen}


def profile_side(profile: Profile, direction: Direction) -> list[str]:
    """Return the options that a profile gives to one pipe."""
    sides = profile.sides
    if direction in sides:
        return sides[direction]
    if "shared" in sides:
        return sides["shared"]
    if sides.get("in") == sides.get("out"):
        return sides["in"]
    raise RequestError(
        "bad_link",
        f"profile {quote(profile.use.name)} has no {direction.upper()} side: "
        "to take it whole, put it straight after the selector",
    )


def _read_stated(
    direction: Direction, profile: Profile | None, overrides: list[str], read_options: ReadOptions
) -> LinkOptions:
    words = profile_side(profile, direction) if profile else []
    if profile:
        # Read apart from the overrides, so that a mistake is laid at the right door.
        try:
            read_options(words)
        except RequestError as error:
            if error.code != "bad_link":
                raise
            raise RequestError("bad_profile", f"profile {quote(profile.use.name)}: {error}") from None
    return read_options(words + overrides)
