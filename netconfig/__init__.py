"""Put your own traffic through emulated links.

    import netconfig

    with netconfig.Client().temporary_link("client", "443@example.org", "profile 3g"):
        ...

The names below are the public API. The modules behind them may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from netconfig.api.admin import Admin
    from netconfig.api.capture import Capture
    from netconfig.api.client import Client
    from netconfig.api.load import Load
    from netconfig.api.runs import CompletedRun, Run
    from netconfig.api.topologies import Topologies
    from netconfig.shared.errors import (
        BadTokenError,
        ConflictError,
        FidelityError,
        InvalidInputError,
        LinkNotFoundError,
        NetconfigError,
        NotPermittedError,
        UnavailableError,
    )
    from netconfig.shared.records import (
        Applied,
        AuditEntry,
        AuditPage,
        Backup,
        Change,
        Check,
        Delay,
        EdgeResult,
        Entry,
        EntryChange,
        EntryPage,
        Episode,
        Fate,
        Forgotten,
        Gap,
        Lateness,
        Link,
        LinkDigest,
        LinkEvent,
        LinkPage,
        LinkSettings,
        Node,
        NodeUsage,
        OwnedLink,
        Pipe,
        PipeResult,
        Profile,
        ProfileChange,
        ProfileHash,
        ProfileUse,
        QueueDelay,
        Reload,
        Report,
        ReportSummary,
        Restore,
        Route,
        Ruleset,
        Series,
        SimulatedPipe,
        Simulation,
        SliverChange,
        SourceFile,
        TcpSettings,
        Token,
        Topology,
        TopologyEvent,
        TraceProgress,
        Usage,
    )
    from netconfig.tools.pcapng import Capacity, CapturedPacket
    from netconfig.tools.traces.hints import Hints
    from netconfig.tools.traces.trace import Trace

__version__ = "0.1.0"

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
    "ConflictError",
    "Delay",
    "EdgeResult",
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
    "LinkSettings",
    "Load",
    "NetconfigError",
    "Node",
    "NodeUsage",
    "NotPermittedError",
    "OwnedLink",
    "Pipe",
    "PipeResult",
    "Profile",
    "ProfileChange",
    "ProfileHash",
    "ProfileUse",
    "QueueDelay",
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
    "SourceFile",
    "TcpSettings",
    "Token",
    "Topologies",
    "Topology",
    "TopologyEvent",
    "Trace",
    "TraceProgress",
    "UnavailableError",
    "Usage",
    "__version__",
]

# Each name is imported on first use, so that a command pays only for its own, and root for none of the client's.
# The other names are errors and records.
_MODULES = {
    "Admin": "api.admin",
    "Capacity": "tools.pcapng",
    "Capture": "api.capture",
    "CapturedPacket": "tools.pcapng",
    "Client": "api.client",
    "CompletedRun": "api.runs",
    "Hints": "tools.traces.hints",
    "Load": "api.load",
    "Run": "api.runs",
    "Topologies": "api.topologies",
    "Trace": "tools.traces.trace",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'netconfig' has no attribute {name!r}")
        module = _MODULES.get(name, "shared.errors" if name.endswith("Error") else "shared.records")
        return getattr(import_module(f"netconfig.{module}"), name)

    def __dir__() -> list[str]:
        return __all__
