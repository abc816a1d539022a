"""Turns the words of a change, such as `fail NL DE`, into what the backend takes."""

import math
import os
import re
from collections.abc import Sequence

from netconfig.api.backend import link_words
from netconfig.shared.errors import InvalidInputError, quote
from netconfig.shared.flags import refuse_extra, unknown_word, usage_error
from netconfig.shared.links.grammar import Section, split_link
from netconfig.shared.links.model import Direction
from netconfig.tools.maps.link_text import names_direction, with_absolute_paths
from netconfig.tools.maps.pipes import EdgePipes
from netconfig.topology.cross_traffic import read_demands
from netconfig.topology.plan import EdgeState, Json, Standing

VERBS = ("set", "reset", "fail", "restore", "move", "cross")

_FURTHEST_METRES = 1e9


class Changer:
    """Each change starts from those before it. Files are named from `directory`."""

    def __init__(self, standing: Standing, pipes: EdgePipes, directory: str = "") -> None:
        self.standing = standing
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
                found = [{"kind": "move", "node": self.standing.find(rest[0]), "position": read_position(rest[1:])}]
            case _:
                found = [{"kind": "cross", "demands": self._demands(rest)}]
        for change in found:
            self.standing.take_in(change)
        return found

    def _switch(self, names: list[str], *, is_up: bool) -> list[Json]:
        refuse_extra(names[2:], "NODE NODE")
        if len(names) == 1:
            return [{"kind": "node", "node": self.standing.find(names[0]), "up": is_up}]
        return [{"kind": "edge", "edge": edge, "up": is_up} for edge, _ in self.standing.edges_between(*names)]

    def _alter(self, verb: str, words: list[str]) -> list[Json]:
        standing = self.standing
        count = 2 if len(words) > 1 and (verb == "reset" or standing.has(words[1])) else 1
        link = with_absolute_paths(tuple(link_words(words[count:])), self._directory)
        if verb == "reset":
            refuse_extra(list(link), "reset NODE NODE")
        elif not link:
            raise usage_error("'set' needs link options after the nodes, such as delay 20ms")
        if count == 2:
            edges = standing.edges_between(*words[:2])
        else:
            node = standing.find(words[0])
            edges = [(edge, standing.edges[edge].ends[0] != node) for edge in standing.edges_at(node)]
        if not edges:
            raise InvalidInputError("bad_topology", f"{quote(words[0])} has no edges to change: name another node")
        try:
            return [
                {"kind": "link", "edge": edge, "pipes": self._pipes(standing.edges[edge], link, is_reversed)}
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
        """Options that are not named stay as they are, unless a profile takes their place."""
        if not link:
            # Read again, so that the tables which they cite are at hand.
            return [
                self.pipes.of(tuple(text.split()))[0].options if "table:" in text else text for text in edge.planned
            ]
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
        """They follow the rate and the delay. That of a fast edge would otherwise hold minutes of a slow one."""
        bare = [re.sub(r" queue [0-9]+B\b", "", text) for text in edge.pipes]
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
        return read_demands("-" if words[0] == "-" else os.path.join(self._directory, words[0]), self.standing)


def read_position(words: Sequence[str]) -> list[float]:
    try:
        position = [float(word) for word in words]
    except ValueError:
        position = []
    if len(position) != 2 or not all(math.isfinite(each) and abs(each) <= _FURTHEST_METRES for each in position):
        raise usage_error("'move' takes a node and two numbers of metres, as in: move a 120 -40.5")
    return position
