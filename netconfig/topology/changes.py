"""Turns the words of a change, such as `fail NL DE`, into what the backend takes."""

import math
import os
from collections.abc import Sequence

from netconfig.shared.errors import InvalidInputError, quote
from netconfig.shared.flags import refuse_extra, unknown_word, usage_error
from netconfig.shared.links.grammar import Section, split_link
from netconfig.shared.links.model import Direction
from netconfig.shared.links.words import link_words
from netconfig.shared.record import Json
from netconfig.tools.maps.link_text import names_direction, with_absolute_paths
from netconfig.tools.maps.pipes import EdgePipes
from netconfig.topology.cross_traffic import read_demands
from netconfig.topology.plan import EdgeState, TopologyState

VERBS = ("set", "reset", "fail", "restore", "move", "cross")

_FURTHEST_METRES = 1e9


class Changer:
    """Works out changes, each from the state that those before it left. Files are named from `directory`."""

    def __init__(self, state: TopologyState, pipes: EdgePipes, directory: str = "") -> None:
        self.state = state
        self.pipes = pipes
        self._directory = os.path.abspath(directory)

    def changes(self, words: Sequence[str]) -> list[Json]:
        verb, rest = words[0].lower() if words else "", list(words[1:])
        if verb not in VERBS:
            raise unknown_word("change", verb, VERBS)
        if not rest:
            raise usage_error(f"'{verb}' does not say what to change: see 'netconfig help topology'")
        match verb:
            case "fail" | "restore":
                found = self._switch(rest, is_up=verb == "restore")
            case "set" | "reset":
                found = self._alter(verb, rest)
            case "move":
                found = [{"kind": "move", "node": self.state.find(rest[0]), "position": read_position(rest[1:])}]
            case _:
                found = [{"kind": "cross", "demands": self._demands(rest)}]
        for change in found:
            self.state.apply(change)
        return found

    def _switch(self, names: list[str], *, is_up: bool) -> list[Json]:
        refuse_extra(names[2:], "NODE NODE")
        if len(names) == 1:
            return [{"kind": "node", "node": self.state.find(names[0]), "up": is_up}]
        return [{"kind": "edge", "edge": edge, "up": is_up} for edge, _ in self.state.edges_between(*names)]

    def _alter(self, verb: str, words: list[str]) -> list[Json]:
        state = self.state
        count = 2 if len(words) > 1 and (verb == "reset" or state.has(words[1])) else 1
        link = with_absolute_paths(tuple(link_words(words[count:])), self._directory)
        if verb == "reset":
            refuse_extra(list(link), "reset NODE NODE")
        elif not link:
            raise usage_error("'set' needs link options after the nodes, such as delay 20ms")
        if count == 2:
            edges = state.edges_between(*words[:2])
        else:
            node = state.find(words[0])
            edges = [(edge, state.edges[edge].ends[0] != node) for edge in state.edges_at(node)]
        if not edges:
            raise InvalidInputError("bad_topology", f"{quote(words[0])} has no edges to change: name another node")
        try:
            return [
                {"kind": "link", "edge": edge, "pipes": self._pipes(state.edges[edge], link, is_reversed)}
                for edge, is_reversed in edges
            ]
        except InvalidInputError as error:
            if count == 1 and link and error.message.startswith(f"{link[0]}: unknown option"):
                message = (
                    f"{quote(link[0])} is no node of this topology, and no option: {error.message.partition('; ')[2]}"
                )
                raise InvalidInputError("bad_topology", f"{message}, or a node of 'netconfig topology show'") from None
            raise

    def _pipes(self, edge: EdgeState, link: tuple[str, ...], is_reversed: bool) -> list[str]:
        """Return an edge's new options. Those not named stay as they are, unless a profile takes their place."""
        if not link:
            return [self.pipes.parse(text).text for text in edge.planned]
        is_shared = len(edge.pipes) == 1 and not edge.one_way
        sides: list[Direction] = ["shared"] if is_shared else ["in", "out"] if is_reversed else ["out", "in"]
        if not names_direction(link) and link[0].lower() != "profile":
            link = tuple(word for side in sides for word in (side, *link))
        asked = split_link(link)
        if asked.sections.keys() - {*sides}:
            remedy = "one shared pipe: write SHARED" if is_shared else "directions: write IN or OUT"
            raise InvalidInputError("bad_topology", f"this edge has {remedy}, or only the options")
        words = ["profile", asked.profile] if asked.profile else []
        for side, now in zip(sides, [*self._without_default_queues(edge, is_shared), ""], strict=False):
            section = asked.sections.get(side, Section())
            start = ["profile", section.profile] if section.profile else [] if asked.profile else now.split()
            words += [side, *start, *section.options]
        settled = [pipe.options for pipe in self.pipes.of(tuple(words))]
        return (settled[::-1] if is_reversed else settled)[: len(edge.pipes)]

    def _without_default_queues(self, edge: EdgeState, is_shared: bool) -> list[str]:
        """Strip default queues, so that they follow the new rate. A fast edge's would hold minutes of a slow one."""

        def without_byte_queue(text: str) -> str:
            stated = self.pipes.parse(text).stated.items()
            return " ".join(f"{name} {value}" for name, value in stated if name != "queue" or not value.endswith("B"))

        bare = list(map(without_byte_queue, edge.pipes))
        sides = zip(["shared"] if is_shared else ["out", "in"], bare, strict=False)
        defaults = self.pipes.of(tuple(word for side, text in sides for word in (side, *text.split())))
        return [
            without if default.options == text else text
            for text, without, default in zip(edge.pipes, bare, defaults, strict=False)
        ]

    def _demands(self, words: list[str]) -> list[list[int]]:
        refuse_extra(words[1:], "cross FILE")
        if words[0].lower() == "off":
            return []
        return read_demands("-" if words[0] == "-" else os.path.join(self._directory, words[0]), self.state)


def read_position(words: Sequence[str]) -> list[float]:
    try:
        position = [float(word) for word in words]
    except ValueError:
        position = []
    if len(position) != 2 or not all(math.isfinite(each) and abs(each) <= _FURTHEST_METRES for each in position):
        raise usage_error("'move' takes a node and two numbers of metres, as in: move a 120 -40.5")
    return position
