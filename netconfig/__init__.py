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
from netconfig.load import Load
from netconfig.reports import (
    Change,
    Delay,
    Fate,
    Gap,
    Lateness,
    Link,
    Pipe,
    Profile,
    ProfileChange,
    ProfileUse,
    SimulatedPipe,
    Simulation,
)

__version__ = "0.1.0"

__all__ = [
    "Change",
    "Client",
    "Delay",
    "Fate",
    "Gap",
    "InvalidInputError",
    "Lateness",
    "Link",
    "LinkNotFoundError",
    "Load",
    "NetconfigError",
    "NotPermittedError",
    "Pipe",
    "Profile",
    "ProfileChange",
    "ProfileUse",
    "SimulatedPipe",
    "Simulation",
    "UnavailableError",
    "__version__",
]
