"""Works out links and profiles in the user's own process, as the backend would."""

import itertools
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

from netconfig.api.backend import Backend
from netconfig.api.transfer import download
from netconfig.api.user_files import UserFiles
from netconfig.shared import operations as ops
from netconfig.shared import records
from netconfig.shared.errors import InvalidInputError, NotPermittedError, UnavailableError
from netconfig.shared.links.grammar import LinkWords, split_link
from netconfig.shared.links.ipfw_program import offline_parser
from netconfig.shared.links.library import DEFAULT_SITE_DIR, ProfileLibrary
from netconfig.shared.links.model import Direction, PipeSettings
from netconfig.shared.links.options import ReadOptions
from netconfig.shared.links.pipes import SEED_BITS, DrawSeed, ResolvedLink, resolve_pipes
from netconfig.shared.links.profiles import Profile, parse_profile
from netconfig.shared.links.summary import by_name, summarise
from netconfig.tools.maps.pipes import EdgePipes

_SEEDS = 2**64
_PART_BYTES = 2**20


@dataclass(frozen=True)
class OfflineLink:
    pipes: dict[Direction, PipeSettings]
    tables: dict[str, str]
    # Takes the hash of a trace's recording.
    read_recording: Callable[[str], Iterator[bytes]]
    # What was assumed about the traces.
    notes: list[str]


def list_profiles() -> list[records.Profile]:
    with offline_parser() as read_options:
        return by_name(ProfileLibrary(DEFAULT_SITE_DIR).summaries(read_options).values())


def show_profile(name: str) -> records.Profile:
    library, files = ProfileLibrary(DEFAULT_SITE_DIR), UserFiles([name])
    with offline_parser() as read_options:
        return files.supply(lambda: summarise(library.find(name, files.profiles, files.tables), read_options))


class LinkResolver:
    """Works out any number of links, and reads each profile and file once."""

    def __init__(self, read_options: ReadOptions, backend: Backend | None) -> None:
        self.read_options = read_options
        self._backend = backend
        self._library = ProfileLibrary(DEFAULT_SITE_DIR)
        self._words: list[str] = []
        self.files = UserFiles(self._words)
        self._fetch_profile = cache(lambda name: self._fetch(ops.FetchProfile(name=name)))
        self._fetch_table = cache(lambda name: self._fetch(ops.FetchTable(name=name)))

    def resolve(
        self, link: LinkWords, words: Sequence[str], draw_seed: DrawSeed, *, replace_seeds: bool = False
    ) -> ResolvedLink:
        self._words[:] = words
        return self.files.supply(
            lambda: resolve_pipes(
                link,
                find_profile=self._find_profile,
                find_table=self.find_table,
                read_options=self.read_options,
                draw_seed=draw_seed,
                replace_seeds=replace_seeds,
            )
        )

    def read_recording(self, sha256: str) -> Iterator[bytes]:
        if self._backend and sha256 not in self.files.recordings:
            return download(self._backend, sha256)
        size, read = self.files.recordings[sha256]
        return (read(offset, _PART_BYTES) for offset in range(0, size, _PART_BYTES))

    def _fetch(self, request: ops.Request[ops.Reply]) -> ops.Reply | None:
        """Return None if no backend serves this user, or if it has no such profile."""
        try:
            return self._backend.call(request) if self._backend else None
        except (UnavailableError, NotPermittedError):
            return None
        except InvalidInputError as error:
            if error.code != "unknown_profile":
                raise
            return None

    def _find_profile(self, name: str) -> Profile:
        if found := self._fetch_profile(name):
            return parse_profile(found.name, found.origin, found.definition, found.files.get)
        return self._library.find(name, self.files.profiles, self.files.tables)

    def find_table(self, name: str) -> str | None:
        stored = self._fetch_table(name) if name.startswith("table:") else None
        return (stored and stored.text) or self.files.tables.get(name)


def resolve_link(words: Sequence[str], seed: int | None, backend: Backend) -> OfflineLink:
    """Resolve one link. With a `seed`, the first pipe takes it and the second the next, so that they differ."""
    if seed is not None and not 0 <= seed < _SEEDS:
        raise InvalidInputError("bad_load", f"the seed must be a whole number from 0 to {_SEEDS - 1}")
    link, seeds = split_link(words), itertools.count(seed or 0)
    if not link.profile and not link.sections:
        raise InvalidInputError("bad_link", "there is no link to simulate: give one, such as profile 3g")

    def draw_seed(_: str) -> int:
        return secrets.randbits(SEED_BITS) if seed is None else next(seeds) % _SEEDS

    with offline_parser() as read_options:
        resolver = LinkResolver(read_options, backend)
        resolved = resolver.resolve(link, words, draw_seed, replace_seeds=seed is not None)
    return OfflineLink(resolved.pipes, resolved.tables, resolver.read_recording, resolver.files.notes + resolved.notes)


@contextmanager
def edge_pipes(backend: Backend | None) -> Iterator[EdgePipes]:
    """Give what works out a map's edges. The backend is asked only for stored profiles, and need not be there."""
    with offline_parser() as read_options:
        yield EdgePipes(LinkResolver(read_options, backend))
