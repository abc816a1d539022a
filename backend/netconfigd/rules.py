"""Numbers rules and pipes, and translates links into ipfw commands.

Sliver N owns the rule numbers and the pipe numbers from N * BLOCK_SIZE up, so nothing here looks at another sliver.
"""

from collections.abc import Iterable, Iterator, Sequence

from netconfig.resolve.model import Direction
from netconfigd.model import Link, LinkKey, Pipe, Sliver

MAX_SLIVER_ID = 131_071
BLOCK_SIZE = 10_000
DISPATCH_COMMANDS = ("add 1000 skipto tablearg lookup sliver 1", "add 2000 allow ip from any to any")

_MAX_COMMENT_CHARACTERS = 120
_PACKET_DIRECTIONS: tuple[Direction, ...] = ("in", "out")


def block(sliver: Sliver) -> range:
    return range(sliver.id * BLOCK_SIZE, (sliver.id + 1) * BLOCK_SIZE)


def free_pipe_numbers(sliver: Sliver, links: Iterable[Link]) -> Iterator[int]:
    used = {number for link in links for number in link.pipe_numbers}
    return (number for number in block(sliver) if number not in used)


def by_precedence(links: Iterable[Link]) -> list[Link]:
    """Sort links so that, of those that match a packet, the first is the one that should take it."""

    def rank(link: Link) -> tuple[int, int, bool, bool, str]:
        selector = link.key.selector
        return (
            selector.addresses_covered,
            selector.ports_covered,
            not selector.protocol,
            link.key.type == "service",
            str(link.key),
        )

    return sorted(links, key=rank)


def rule_number(sliver: Sliver, links: Iterable[Link], key: LinkKey) -> int:
    return block(sliver)[[link.key for link in by_precedence(links)].index(key)]


def change_commands(sliver: Sliver, before: Sequence[Link], after: Sequence[Link]) -> list[str]:
    """Return the batch that takes the engine from one set of a sliver's links to another."""
    old_pipes, new_pipes = _pipes(before), _pipes(after)
    old_rules, new_rules = _rules(sliver, before), _rules(sliver, after)
    commands = []
    if after and not before:
        commands.append(f"sliver {sliver.id} config {sliver.owner}")
    commands += [
        f"pipe {number} config {pipe.settings.options}"
        for number, pipe in new_pipes.items()
        if old_pipes.get(number) is not pipe
    ]
    if before and not after:
        commands.append(f"table 1 delete {sliver.id}")
    if old_rules != new_rules:
        # Writing the whole block anew is the simple way to renumber: the engine carries the counters over.
        if old_rules:
            commands.append("delete " + " ".join(str(number) for number in old_rules))
        commands += [f"add {number} {rule}" for number, rules in new_rules.items() for rule in rules]
    if after and not before:
        commands.append(f"table 1 add {sliver.id} {block(sliver)[0]}")
    commands += [f"pipe {number} delete" for number in old_pipes if number not in new_pipes]
    if before and not after:
        commands.append(f"sliver {sliver.id} delete")
    return commands


def _pipes(links: Iterable[Link]) -> dict[int, Pipe]:
    return {pipe.number: pipe for link in links for pipe in link.pipes.values()}


def _rules(sliver: Sliver, links: Sequence[Link]) -> dict[int, list[str]]:
    rules = {
        number: [_rule(sliver, link, direction) for direction in _PACKET_DIRECTIONS]
        for number, link in zip(block(sliver), by_precedence(links), strict=False)
    }
    if rules:
        rules[block(sliver)[-1]] = [f"allow sliver {sliver.id}"]
    return rules


def _rule(sliver: Sliver, link: Link, direction: Direction) -> str:
    selector = link.key.selector
    remote, local = ("src", "dst") if direction == "in" else ("dst", "src")
    pipe = link.pipes.get(direction) or link.pipes.get("shared")
    # A direction that is left out must not fall through to a wider link.
    words = [f"pipe {pipe.number}" if pipe else "allow", direction]
    if selector.protocol:
        words.append(f"proto {selector.protocol}")
    if selector.addresses:
        words.append(f"{remote}-ip {selector.addresses_text}")
    if ports := selector.ports_text:
        if link.key.type == "service":
            words.append(f"{{ src-port {ports} or dst-port {ports} }}")
        else:
            words.append(f"{remote if link.key.type == 'client' else local}-port {ports}")
    comment = str(link.key)
    if len(comment) > _MAX_COMMENT_CHARACTERS:
        comment = comment[:_MAX_COMMENT_CHARACTERS] + "..."
    return " ".join([*words, f"sliver {sliver.id} // {comment}"])
