"""Put your own traffic through emulated links.

    import netconfig

    with netconfig.Client().temporary_link("client", "443@example.org", "profile 3g"):
        ...

The names below are the public API. The modules behind them may change.
"""

from netconfig.admin import Admin
from netconfig.client import Client
from netconfig.errors import (
    FidelityError,
    InvalidInputError,
    LinkNotFoundError,
    NetconfigError,
    NotPermittedError,
    UnavailableError,
)
from netconfig.load import Load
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
    "LinkEvent",
    "LinkNotFoundError",
    "Load",
    "NetconfigError",
    "NodeUsage",
    "NotPermittedError",
    "Pipe",
    "Profile",
    "ProfileChange",
    "ProfileHash",
    "ProfileUse",
    "Reload",
    "Report",
    "ReportSummary",
    "Run",
    "SimulatedPipe",
    "Simulation",
    "SliverChange",
    "UnavailableError",
    "Usage",
    "__version__",
]
