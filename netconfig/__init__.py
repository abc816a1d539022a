"""Put your own traffic through emulated links.

    import netconfig

    with netconfig.Client().temporary_link("client", "443@example.org", "profile 3g"):
        ...

The names below are the public API. The modules behind them may change.
"""

from netconfig.client import Client
from netconfig.errors import (
    InvalidInputError,
    LinkNotFoundError,
    NetconfigError,
    NotPermittedError,
    UnavailableError,
)
from netconfig.reports import Change, Gap, Lateness, Link, Pipe, ProfileUse

__version__ = "0.1.0"

__all__ = [
    "Change",
    "Client",
    "Gap",
    "InvalidInputError",
    "Lateness",
    "Link",
    "LinkNotFoundError",
    "NetconfigError",
    "NotPermittedError",
    "Pipe",
    "ProfileUse",
    "UnavailableError",
    "__version__",
]
