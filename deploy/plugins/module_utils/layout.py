"""Where things are on a node."""

from __future__ import annotations

import os
from pathlib import Path

DEFAULT_PREFIX = Path("/usr/local")
# The units and the AppArmor profile are written for this.
DEFAULT_HOME = Path("/opt/netconfig")
# What a package brings: a release, and this installer.
PACKAGE = Path("/usr/lib/netconfig")

SETTINGS = Path("/etc/netconfigd")
FLEET = SETTINGS / "fleet.toml"
TOPOLOGY_KEY = SETTINGS / "fleet.key"
LOCAL_UNITS = Path("/etc/systemd/system")
APPARMOR_PROFILE = Path("/etc/apparmor.d/netconfig")
STATE = Path("/var/lib/netconfig")
HOLD = STATE / "hold"
SNAPSHOT = STATE / "before-switch"
BEFORE_UPGRADE = STATE / "before-upgrade"
RUN = Path("/run/netconfig")
WEB_SOCKET = Path("/run/netconfig-web.sock")

ENGINE_UNIT = "dummynetd.service"
BACKEND_UNIT = "netconfigd.service"
WEB_SOCKET_UNIT = "netconfig-web.socket"
WEB_UNIT = "netconfig-web.service"
CORE_UNITS = (ENGINE_UNIT, BACKEND_UNIT)
WEB_UNITS = (WEB_SOCKET_UNIT, WEB_UNIT)
# In the order of starting. The backend stops before the engine, so that it saves the counters.
UNITS = (*CORE_UNITS, *WEB_UNITS)

_DAEMONS = ("netconfigd", "dummynetd", "ipfw", "dnctl", "netconfig-vsys", "netconfig-web")
# Each by its path below the prefix, and its path in a release.
PROGRAMS = {"bin/netconfig": "bin/netconfig", **{f"sbin/{name}": f"bin/{name}" for name in _DAEMONS}}
SHARED_FILES = (
    "share/man/man1/netconfig.1",
    *(f"share/man/man8/{name}.8" for name in _DAEMONS),
    "share/bash-completion/completions/netconfig",
    "share/zsh/site-functions/_netconfig",
    "share/fish/vendor_completions.d/netconfig.fish",
)


class Layout:
    """Releases lie side by side in `home`. What users and systemd look for is below `prefix`, and leads there.

    A package has those below /usr, where the package manager keeps them. Its `prefix` is that of any installation that
    it takes over.
    """

    def __init__(self, prefix: Path = DEFAULT_PREFIX, *, is_packaged: bool = False) -> None:
        self.is_packaged = is_packaged
        self.prefix = prefix
        self.units = prefix / "lib/systemd/system"
        # The current release, as a Python environment.
        self.environment = prefix / "lib/netconfig"
        self.home = DEFAULT_HOME if prefix == DEFAULT_PREFIX else prefix / "libexec/netconfig"
        self.releases = self.home / "releases"
        self.incoming = self.home / "incoming"
        # Links to releases. The engine's may be older, since it is restarted only when it differs.
        self.current = self.home / "current"
        self.engine = self.home / "engine"
        self.previous = self.home / "previous"
        # The paths that we have written, and the way back from a switch that is not yet proven.
        self.manifest = self.home / "manifest.json"
        self.journal = self.home / "journal.json"

    @property
    def links(self) -> dict[Path, Path]:
        """The links below the prefix, each with its target."""
        named = PROGRAMS | {path: path for path in SHARED_FILES}
        links = {self.prefix / path: self.current / target for path, target in named.items()}
        return links | {self.environment: self.current}

    @property
    def running_release(self) -> Path:
        """The first release's `make install` had its one environment where the link to the current release is now."""
        return self.current if os.path.lexists(self.current) else self.environment

    @property
    def netconfig(self) -> Path:
        return self.running_release / "bin/netconfig"


def drop_in(unit: str) -> Path:
    """The role's settings for a unit. They sort before those of `systemctl edit`, which therefore win."""
    return LOCAL_UNITS / f"{unit}.d" / "10-netconfig.conf"
