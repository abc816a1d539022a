"""Numbers rules and pipes, and translates links into ipfw commands.

Sliver N owns the rule numbers and the pipe numbers from N * BLOCK_SIZE up, so nothing here looks at another sliver.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain

from netconfig.shared.links.model import Direction
from netconfigd.model import Binding, Link, LinkKey, Pipe, Run, Sliver, differing_links

MAX_SLIVER_ID = 131_071
BLOCK_SIZE = 10_000
MAX_RUN_NUMBER = 32_766

_MAX_COMMENT_CHARACTERS = 120
_PACKET_DIRECTIONS: tuple[Direction, ...] = ("in", "out")


def dispatch_commands(reserved_ports: str) -> list[str]:
    reserved = [f"add 500 allow in dst-port {reserved_ports}"] if reserved_ports else []
    return [*reserved, "add 1000 skipto tablearg lookup sliver 1", "add 2000 allow ip from any to any"]


def binding_command(sliver: Sliver, binding: Binding) -> str:
    identity = f" {binding.identity}" if binding.identity else ""
    quotas = f"memory {binding.memory_bytes}B spill {binding.spill_bytes}B pps {binding.packets_per_second}"
    return f"sliver {sliver.id} config{identity} {quotas}"


def dispatch_entry_command(sliver: Sliver, *, is_open: bool) -> str:
    """Add or remove a sliver's entry in the dispatch table, without which no packet reaches its rules."""
    return f"table 1 add {sliver.id} {block(sliver)[0]}" if is_open else f"table 1 delete {sliver.id}"


def block(sliver: Sliver) -> range:
    return range(sliver.id * BLOCK_SIZE, (sliver.id + 1) * BLOCK_SIZE)


class FreePipeNumbers:
    """Gives out the lowest numbers of a sliver's block that its links do not use.

    An outbound pipe gets an odd number and any other an even one, since the engine gives each kind to one worker.
    """

    def __init__(self, sliver: Sliver, links: Iterable[Link]) -> None:
        self._block = block(sliver)
        self._links = links

    def take(self, direction: Direction) -> int:
        even, odd = self._by_parity
        # Either kind works, so one kind may stand in when the other has run out.
        return next(chain(odd, even) if direction == "out" else chain(even, odd))

    @cached_property
    def _by_parity(self) -> list[Iterator[int]]:
        """Most changes need no number, so the links are looked at only when the first is taken."""
        used = {number for link in self._links for number in link.pipe_numbers}
        return [(number for number in self._block[parity::2] if number not in used) for parity in (0, 1)]


def by_precedence(links: Iterable[Link]) -> list[Link]:
    """Sort links so that, of those that match a packet, the first is the one that should take it.

    A run comes before those around it, which take the packet too.
    """

    def rank(link: Link) -> tuple[int, int, int, bool, bool, str]:
        selector = link.key.selector
        return (
            -link.run.cgroup.path.count("/") if link.run else 0,
            selector.addresses_covered,
            selector.ports_covered,
            not selector.protocol,
            link.key.type == "service",
            str(link.key),
        )

    return sorted(links, key=rank)


def rule_number(sliver: Sliver, links: Iterable[Link], key: LinkKey) -> int:
    return block(sliver)[[link.key for link in by_precedence(links)].index(key)]


def change_commands(sliver: Sliver, before: Sequence[Link], after: Sequence[Link], binding: Binding) -> list[str]:
    """Return the batch that takes the engine from one set of a sliver's links to another."""
    old, new = differing_links(before, after)
    old_pipes, new_pipes = _pipes(old), _pipes(new)
    old_runs, new_runs = _runs(before), _runs(after)
    commands = []
    if after and not before:
        commands.append(binding_command(sliver, binding))
    commands += [f"sliver {sliver.id} run {run.number} cgroup {run.cgroup.id or 0}" for run in new_runs - old_runs]
    commands += [
        f"pipe {number} config {pipe.settings.options}"
        for number, pipe in new_pipes.items()
        if old_pipes.get(number) is not pipe
    ]
    if before and not after and not sliver.suspension:
        commands.append(dispatch_entry_command(sliver, is_open=False))
    if _routes(old) != _routes(new):
        old_rules, new_rules = _rules(sliver, before), _rules(sliver, after)
        # Writing the whole block anew is the simple way to renumber: the engine carries the counters over.
        if old_rules:
            commands.append("delete " + " ".join(str(number) for number in old_rules))
        commands += [f"add {number} {rule}" for number, rules in new_rules.items() for rule in rules]
    if after and not before and not sliver.suspension:
        commands.append(dispatch_entry_command(sliver, is_open=True))
    commands += [f"sliver {sliver.id} run {run.number} delete" for run in old_runs - new_runs]
    commands += [f"pipe {number} delete" for number in old_pipes if number not in new_pipes]
    if before and not after:
        commands.append(f"sliver {sliver.id} delete")
    return commands


def _pipes(links: Iterable[Link]) -> dict[int, Pipe]:
    return {pipe.number: pipe for link in links for pipe in link.pipes.values()}


def _routes(links: Iterable[Link]) -> dict[LinkKey, dict[Direction, int]]:
    """Return all that the links' rules depend on."""
    return {link.key: {direction: pipe.number for direction, pipe in link.pipes.items()} for link in links}


def _runs(links: Iterable[Link]) -> set[Run]:
    return {link.run for link in links if link.run}


def _rules(sliver: Sliver, links: Sequence[Link]) -> dict[int, list[str]]:
    runs = _runs(links)
    rules = {
        number: [_rule(sliver, link, direction, runs) for direction in _PACKET_DIRECTIONS]
        for number, link in zip(block(sliver), by_precedence(links), strict=False)
    }
    if rules:
        rules[block(sliver)[-1]] = [f"allow sliver {sliver.id}"]
    return rules


def _rule(sliver: Sliver, link: Link, direction: Direction, runs: set[Run]) -> str:
    selector = link.key.selector
    remote, local = ("src", "dst") if direction == "in" else ("dst", "src")
    pipe = link.pipes.get(direction) or link.pipes.get("shared")
    # A direction that is left out must not fall through to a wider link.
    words = [f"pipe {pipe.number}" if pipe else "allow", direction]
    if link.run:
        inside = [f"run {number}" for number in sorted(run.number for run in runs if link.run.contains(run.cgroup))]
        words.append(inside[0] if len(inside) == 1 else f"{{ {' or '.join(inside)} }}")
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
    words.append(f"sliver {sliver.id}")
    if link.key.type == "server":
        words.append("accepting")
    return " ".join([*words, f"// {comment}"])
