"""Put your own traffic through emulated links.

    import netconfig

    with netconfig.Client().temporary_link("client", "443@example.org", "profile 3g"):
        ...

The names below are the public API. The modules behind them may change.
"""

from netconfig.admin import Admin
from netconfig.client import Client
from netconfig.errors import (
    BadTokenError,
    FidelityError,
    InvalidInputError,
    LinkNotFoundError,
    NetconfigError,
    NotPermittedError,
    UnavailableError,
)
from netconfig.load import Load
from netconfig.logins import Token
from netconfig.monitoring import LinkDigest, LinkPage, Node, OwnedLink, Ruleset, Series
from netconfig.records import (
    Applied,
    AuditEntry,
    AuditPage,
    Backup,
    Check,
    LinkEvent,
    NodeUsage,
    ProfileHash,
    Reload,
    Report,
    ReportSummary,
    SliverChange,
    Usage,
)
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
from netconfig.runs import CompletedRun, Run

__version__ = "0.1.0"

__all__ = [
    "Admin",
    "Applied",
    "AuditEntry",
    "AuditPage",
    "Backup",
    "BadTokenError",
    "Change",
    "Check",
    "Client",
    "CompletedRun",
    "Delay",
    "Fate",
    "FidelityError",
    "Gap",
    "InvalidInputError",
    "Lateness",
    "Link",
    "LinkDigest",
    "LinkEvent",
    "LinkNotFoundError",
    "LinkPage",
    "Load",
    "NetconfigError",
    "Node",
    "NodeUsage",
    "NotPermittedError",
    "OwnedLink",
    "Pipe",
    "Profile",
    "ProfileChange",
    "ProfileHash",
    "ProfileUse",
    "Reload",
    "Report",
    "ReportSummary",
    "Ruleset",
    "Run",
    "Series",
    "SimulatedPipe",
    "Simulation",
    "SliverChange",
    "Token",
    "UnavailableError",
    "Usage",
    "__version__",
]
