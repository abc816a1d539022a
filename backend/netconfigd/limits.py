"""How much one sliver may hold."""

from collections.abc import Sequence

from netconfigd.errors import RequestError
from netconfigd.model import Link

MAX_LINKS = 100
# The classifier takes 4096 tests a direction. A service link tests its ports twice, and each link may test a protocol.
MAX_SELECTOR_ENTRIES = 1500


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
