"""A part of a long list."""

from dataclasses import dataclass

from netconfig.shared.errors import quote
from netconfigd.errors import RequestError

DEFAULT_LIMIT = 100
MAX_LIMIT = 200


@dataclass(frozen=True)
class Page:
    offset: int
    limit: int


def check_sort(sort: str | None, *others: str) -> None:
    if sort not in (None, *(known := ("throughput", "packets", *others))):
        raise RequestError("bad_request", f"a list cannot be sorted by {quote(sort or '')}: write {' or '.join(known)}")


def read_page(offset: int | None, limit: int | None) -> Page:
    if limit is not None and not 1 <= limit <= MAX_LIMIT:
        raise RequestError("bad_request", f"a page has 1 to {MAX_LIMIT} entries: use offset for the next")
    return Page(offset or 0, limit or DEFAULT_LIMIT)
