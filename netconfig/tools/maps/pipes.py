"""Works out the pipes of a map's edges, with the engine's own parser."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache

from netconfig.api.backend import Backend, link_words
from netconfig.api.offline import Settler
from netconfig.shared.links.grammar import split_link
from netconfig.shared.links.ipfw_program import offline_parser
from netconfig.shared.links.model import PipeSettings
from netconfig.shared.links.options import LinkOptions

_LINK_STARTS = ("in", "out", "shared", "profile")


class EdgePipes:
    """Each distinct link is read once. Its seeds are 0 unless stated, for which the engine gives each pipe its own."""

    def __init__(self, settler: Settler) -> None:
        self._settler = settler
        # All that the pipes so far cite.
        self.tables: dict[str, str] = {}
        self.files = settler.files
        self.of: Callable[[tuple[str, ...]], tuple[PipeSettings, ...]] = cache(self._of)

    def figures(self, pipe: PipeSettings) -> LinkOptions:
        return self._settler.read_options(pipe.options.split(), self.tables)

    def _of(self, link: Sequence[str]) -> tuple[PipeSettings, ...]:
        """Return the pipe from an edge's first node and the pipe back, or else the one that they share."""
        words = link_words(link if link and link[0].lower() in _LINK_STARTS else ["IN", *link, "OUT", *link])
        settled = self._settler.settle(split_link(words), words, lambda: 0)
        self.tables |= settled.tables
        if "shared" in settled.pipes:
            return (settled.pipes["shared"],)
        unshaped = PipeSettings("", None, 0, None)
        return settled.pipes.get("out", unshaped), settled.pipes.get("in", unshaped)


@contextmanager
def edge_pipes(backend: Backend | None) -> Iterator[EdgePipes]:
    """The backend is asked only for stored profiles, and need not be there."""
    with offline_parser() as read_options:
        yield EdgePipes(Settler(read_options, backend))
