"""Works out the pipes of a map's edges, with the engine's own parser."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from netconfig.shared.links.grammar import split_link
from netconfig.shared.links.model import PipeSettings
from netconfig.shared.links.options import LinkOptions, read_with_tables
from netconfig.shared.links.words import link_words

if TYPE_CHECKING:
    from netconfig.api.offline import LinkResolver

_LINK_STARTS = ("in", "out", "shared", "profile")


class EdgePipes:
    """Reads each distinct link once. A seed that is not stated is 0, for which the engine gives each pipe its own."""

    def __init__(self, resolver: "LinkResolver") -> None:
        self._resolver = resolver
        # All that the pipes so far cite.
        self.tables: dict[str, str] = {}
        self._parsed: dict[str, LinkOptions] = {}
        self.files = resolver.files
        self.of: Callable[[tuple[str, ...]], tuple[PipeSettings, ...]] = cache(self._of)

    def parse(self, text: str) -> LinkOptions:
        """Return what the engine's parser says of one pipe's canonical options."""

        def find_table(name: str) -> str | None:
            return self.tables.get(name) or self._resolver.find_table(name)

        if text not in self._parsed:
            self._remember(text, read_with_tables(text.split(), self._resolver.read_options, find_table, {}))
        return self._parsed[text]

    def tables_of(self, texts: Iterable[str]) -> dict[str, str]:
        return {name: table for text in texts for name, table in self.parse(text).tables.items()}

    def _remember(self, text: str, options: LinkOptions) -> None:
        # Pipes that cite the same table share one copy of it.
        tables = {name: self.tables.setdefault(name, table) for name, table in options.tables.items()}
        self._parsed[text] = replace(options, tables=tables)

    def _of(self, link: Sequence[str]) -> tuple[PipeSettings, ...]:
        """Return the pipe from an edge's first node and the pipe back, or else the one that they share."""
        words = link_words(link if link and link[0].lower() in _LINK_STARTS else ["IN", *link, "OUT", *link])
        resolved = self._resolver.resolve(split_link(words), words, lambda _: 0)
        for options in resolved.parsed.values():
            self._remember(options.text, options)
        if "shared" in resolved.pipes:
            return (resolved.pipes["shared"],)
        unshaped = self.parse("").settings(None)
        return resolved.pipes.get("out", unshaped), resolved.pipes.get("in", unshaped)
