"""Changes in time: read from a file, or drawn at random."""

import math
import random
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter

from netconfig.shared.errors import InvalidInputError, quote
from netconfig.shared.flags import usage_error
from netconfig.shared.links.model import PipeSettings
from netconfig.shared.record import Json
from netconfig.shared.units import TIME_UNITS, format_decimal
from netconfig.tools.maps.link_text import both_ways, option_words
from netconfig.tools.maps.map_file import refusal
from netconfig.tools.tables.cells import is_blank
from netconfig.tools.traces.hints import duration_ns
from netconfig.topology.changes import Changer, read_position
from netconfig.topology.plan import TopologyState

MAX_CHANGES = 1_000_000
# A node that travels is put in a new place this often.
STRIDE_NS = 100_000_000

# Each may cite a few tables, of which a request takes 1000.
_LINKS_IN_A_TRIAL = 150
_FORM = "write, for example: at 10s fail a b"


@dataclass(frozen=True)
class Step:
    at_ns: int
    words: tuple[str, ...]
    line: int = 0

    def __str__(self) -> str:
        return f"at {format_decimal(self.at_ns, 9)}s {shlex.join(self.words)}"


def read_steps(text: str, name: str) -> list[Step]:
    steps = []
    for number, line in enumerate(text.splitlines(), 1):
        try:
            if not is_blank(line):
                steps.append(_step(shlex.split(re.sub(r"\s", " ", line), comments=True), number))
        except (InvalidInputError, ValueError) as error:
            raise refusal(name, str(error) if ":" in str(error) else f"{error}: {_FORM}", f"line {number}") from None
    if not steps:
        raise refusal(name, f"it has no changes: {_FORM}")
    return steps


def _step(words: list[str], line: int) -> Step:
    if len(words) > 2 and words[2].lower().removesuffix(":") in TIME_UNITS:
        words = [words[0], words[1] + words[2], *words[3:]]
    if len(words) < 3 or words[0].lower() != "at" or not all(map(str.isprintable, words)):
        raise ValueError("it is no time and change")
    time = words[1].lower().removesuffix(":")
    is_start = (zero := re.fullmatch(r"0+(?:\.0*)?(\D*)", time)) and zero[1] in ("", *TIME_UNITS)
    return Step(0 if is_start else duration_ns("at", time), tuple(words[2:]), line)


def schedule(steps: Sequence[Step], changer: Changer, name: str) -> list[tuple[int, list[Json]]]:
    """Check every step, and return by time the changes that are made together."""
    by_time: dict[int, list[Json]] = {}
    journeys: dict[int, list[tuple[int, list[float]]]] = {}
    count = 0
    for step in sorted(steps, key=lambda step: step.at_ns):
        try:
            if step.words[0].lower() == "move" and len(step.words) > 1:
                count += _travel(step, changer.state, journeys)
            else:
                by_time.setdefault(step.at_ns, []).extend(made := changer.changes(step.words))
                count += len(made)
            _check_count(count)
        except InvalidInputError as error:
            raise refusal(name, str(error), f"line {step.line}" if step.line else "") from None
    for node, journey in journeys.items():
        for at_ns, position in journey:
            by_time.setdefault(at_ns, []).append({"kind": "move", "node": node, "position": position})
    return sorted(by_time.items())


def trials(moments: Sequence[tuple[int, list[Json]]]) -> Iterator[list[Json]]:
    """Give the requests that try a timeline out: all options and cross traffic that it ever sets, and its outcome."""
    changes = [change for _, made in moments for change in made]
    links = list({tuple(change["pipes"]): change for change in changes if change["kind"] == "link"}.values())
    yield from (links[at : at + _LINKS_IN_A_TRIAL] for at in range(0, len(links), _LINKS_IN_A_TRIAL))
    yield from ([change] for change in changes if change["kind"] == "cross")
    yield list({(change["kind"], change.get("edge"), change.get("node")): change for change in changes}.values())


def _travel(step: Step, state: TopologyState, journeys: dict[int, list[tuple[int, list[float]]]]) -> int:
    """Plan a move, which ends the one before it wherever that has got to. Return the number of strides."""
    node, words = state.find(step.words[1]), step.words[2:]
    if not state.plan.get("radio"):
        raise usage_error("only the nodes of a map with a radio can move: leave it out")
    has_speed = len(words) in (4, 5) and words[2].lower() == "speed"
    goal, journey = read_position(words[:2] if has_speed else words), journeys.setdefault(node, [])
    while journey and journey[-1][0] > step.at_ns:
        journey.pop()
    start = journey[-1][1] if journey else state.nodes[node]["position"]
    seconds = math.dist(start, goal) / _speed("".join(words[3:])) if has_speed else 0
    _check_count(round(seconds * 1e9 / STRIDE_NS))
    end_ns = step.at_ns + round(seconds * 1e9)
    # On one grid of times, so that all who travel take their strides in one request.
    for at_ns in range((step.at_ns // STRIDE_NS + 1) * STRIDE_NS, end_ns, STRIDE_NS):
        share = (at_ns - step.at_ns) / (end_ns - step.at_ns)
        journey.append((at_ns, [round(a + (b - a) * share, 3) for a, b in zip(start, goal, strict=True)]))
    journey.append((-(-end_ns // STRIDE_NS) * STRIDE_NS if has_speed else end_ns, goal))
    return (end_ns - step.at_ns) // STRIDE_NS + 1


def _speed(text: str) -> float:
    found = re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]{1,6})?)(m/s|km/h)", text.lower())
    if not found or not float(found[1]):
        raise usage_error(f"speed {quote(text)} is not a speed above zero: write, for example, 1.5m/s or 50km/h")
    return float(found[1]) / (3.6 if found[2] == "km/h" else 1)


def _check_count(count: int) -> None:
    if count > MAX_CHANGES:
        raise usage_error(f"that makes over {MAX_CHANGES} changes, which is the limit: play it in parts")


def random_steps(
    changer: Changer, kind: str, *, share: float, every_ns: int, length_ns: int, by: float, seed: int
) -> Iterator[Step]:
    """Draw faults in rounds. Each undoes the last, and picks anew among the routers or the edges between them."""
    state = changer.state
    generator = random.Random(seed)
    routers = {node for node, each in enumerate(state.nodes) if not each["host"]}
    if kind == "fail-nodes":
        candidates: list[tuple[int, ...]] = [(node,) for node in sorted(routers) or range(len(state.nodes))]
    else:
        pairs = list({frozenset(edge.ends): edge.ends for edge in state.edges}.values())
        candidates = [ends for ends in pairs if routers >= {*ends}] or [*pairs]
    if not candidates:
        raise usage_error("this topology has no edges: use fail-nodes")
    count = max(1, round(share * len(candidates)))
    _check_count(2 * count * (length_ns // every_ns + 1))
    picked: list[tuple[int, ...]] = []
    for at_ns in [*range(0, length_ns, every_ns), length_ns]:
        for ends in picked:
            yield Step(at_ns, ("reset" if kind == "vary" else "restore", *map(state.name, ends)))
        picked = generator.sample(candidates, count) if at_ns < length_ns else []
        for ends in picked:
            names = tuple(map(state.name, ends))
            yield Step(
                at_ns,
                ("set", *names, *_varied(changer, names, 1 + by * generator.random()))
                if kind == "vary"
                else ("fail", *names),
            )


def _varied(changer: Changer, names: tuple[str, ...], factor: float) -> tuple[str, ...]:
    """Return the options that make an edge slower by that factor, in delay and in rate.

    Parallel edges are set together, so each direction starts from the one that its packets take.
    """
    choices: tuple[list[tuple[int, PipeSettings]], ...] = ([], [])
    for place, is_reversed in changer.state.edges_between(*names):
        edge = changer.state.edges[place]
        for is_back, text in enumerate(edge.planned if edge.one_way else (edge.planned[0], edge.planned[-1])):
            pipe = changer.pipes.of(tuple(text.split()))[0]
            choices[is_back != is_reversed].append((pipe.delay_ns if edge.weight is None else edge.weight, pipe))
    taken = [min(each, key=itemgetter(0))[1] for each in choices if each]
    sides = [
        option_words(pipe.bandwidth_bps and math.ceil(pipe.bandwidth_bps / factor), round(pipe.delay_ns * factor))
        for pipe in taken
    ]
    return both_ways(sides[0], sides[-1])
