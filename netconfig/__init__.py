"""Put your own traffic through emulated links.

    import netconfig

    with netconfig.Client().temporary_link("client", "443@example.org", "profile 3g"):
        ...

The names below are the public API. The modules behind them may change.
"""

from netconfig.admin import Admin
from netconfig.client import Client
from netconfig.entries import Entry, EntryChange, EntryPage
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
    Forgotten,
    LinkEvent,
    NodeUsage,
    ProfileHash,
    Reload,
    Report,
    ReportSummary,
    Restore,
    SliverChange,
    Usage,
)
from netconfig.reports import (
    Change,
    Delay,
    Episode,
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
    TraceProgress,
)
from netconfig.runs import CompletedRun, Run

TYPE_CHECKING = False
if TYPE_CHECKING:
    from netconfig.capture import Capture
    from netconfig.pcapng import Capacity, CapturedPacket
    from netconfig.topology.api import Topologies
    from netconfig.topology.records import Route, Topology
    from netconfig.traces.hints import Hints
    from netconfig.traces.trace import Trace

__version__ = "0.1.0"

# Imported on first use, since every command would otherwise pay for them.
_LATE_NAMES = {
    "Capacity": "pcapng",
    "Capture": "capture",
    "CapturedPacket": "pcapng",
    "Hints": "traces.hints",
    "Route": "topology.records",
    "Topologies": "topology.api",
    "Topology": "topology.records",
    "Trace": "traces.trace",
}

__all__ = [
    "Admin",
    "Applied",
    "AuditEntry",
    "AuditPage",
    "Backup",
    "BadTokenError",
    "Capacity",
    "Capture",
    "CapturedPacket",
    "Change",
    "Check",
    "Client",
    "CompletedRun",
    "Delay",
    "Entry",
    "EntryChange",
    "EntryPage",
    "Episode",
    "Fate",
    "FidelityError",
    "Forgotten",
    "Gap",
    "Hints",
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
    "Restore",
    "Route",
    "Ruleset",
    "Run",
    "Series",
    "SimulatedPipe",
    "Simulation",
    "SliverChange",
    "Token",
    "Topologies",
    "Topology",
    "Trace",
    "TraceProgress",
    "UnavailableError",
    "Usage",
    "__version__",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _LATE_NAMES:
            raise AttributeError(f"module 'netconfig' has no attribute {name!r}")
        return getattr(__import__(f"netconfig.{_LATE_NAMES[name]}", fromlist=[name]), name)
