"""How much one sliver may hold."""

from collections.abc import Sequence

from netconfigd.errors import RequestError
from netconfigd.model import Link

MAX_LINKS = 100
# The classifier takes 4096 tests a direction. A service link tests its ports twice, and each link may test a protocol.
MAX_SELECTOR_ENTRIES = 1500
MAX_PROFILES = 100
MAX_TABLES = 64
MAX_TABLE_BYTES = 4 * 1024 * 1024
# All links' tables go to a new engine in one request, of at most 256 MiB.
MAX_NODE_TABLE_BYTES = 128 * 1024 * 1024


def check_limits(links: Sequence[Link]) -> None:
    """Refuse a set of links that is too much for one sliver."""
    if len(links) > MAX_LINKS:
        raise RequestError(
            "limit_exceeded",
            f"you have {len(links) - 1} links, and the limit is {MAX_LINKS}: remove one with 'netconfig delete'",
        )
    entries = sum(len(link.key.selector.ports) + len(link.key.selector.addresses) for link in links)
    if entries > MAX_SELECTOR_ENTRIES:
        raise RequestError(
            "limit_exceeded",
            f"your selectors would list {entries} port ranges and addresses, and the limit is {MAX_SELECTOR_ENTRIES}: "
            "use wider ranges and prefixes, or delete a link",
        )


def check_profile_limit(count: int) -> None:
    if count > MAX_PROFILES:
        raise RequestError(
            "limit_exceeded",
            f"you have {count - 1} stored profiles, which is the limit: remove one with 'netconfig profile delete'",
        )


def check_table_limits(count: int, size_bytes: int, node_size_bytes: int) -> None:
    if count > MAX_TABLES or size_bytes > MAX_TABLE_BYTES:
        raise RequestError(
            "limit_exceeded",
            f"your links and profiles would keep {count} tables of {size_bytes} bytes in all, and the limits are "
            f"{MAX_TABLES} and {MAX_TABLE_BYTES}: delete a link or a profile that cites one",
        )
    if node_size_bytes > MAX_NODE_TABLE_BYTES:
        raise RequestError(
            "limit_exceeded",
            f"the tables of this node's links have reached their limit of {MAX_NODE_TABLE_BYTES} bytes: "
            "use a built-in distribution, or tell the administrator",
        )
