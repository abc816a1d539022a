"""The administrator's policy file. Reading it looks up no account, so a directory that is down cannot stop it."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from netconfig.shared.errors import quote
from netconfig.shared.protocol import DEFAULT_DASHBOARD_URL
from netconfig.shared.text import parse_file
from netconfig.shared.toml_text import parse_toml
from netconfig.shared.units import DAY_SECONDS
from netconfigd.access import config_values as values
from netconfigd.access.fleet import Fleet, parse_fleet
from netconfigd.access.limits import MIB, Limits
from netconfigd.server.vsys.conf import VsysSettings, check_name, parse_settings

# /etc/netconfig is taken: it is libtirpc's file.
DEFAULT_CONFIG_FILE = Path("/etc/netconfigd/netconfigd.toml")
LAST_UID = 2**32 - 2

Overrides = dict[str, Any]
_Readers = Mapping[str, Callable[[str, object], Any]]

_TOP: _Readers = {
    "min_uid": partial(values.number, least=1, most=LAST_UID),
    "allowed_system_users": lambda key, value: frozenset(values.names_and_numbers(key, value, '["www-data", 998]')),
    "default_lifetime": values.duration,
    "dashboard_url": values.url,
    "monitor_tokens": values.hashes,
    "reserved_ports": values.ports,
    "hook": values.command,
    "hook_timeout": values.timeout,
}
_NODE: _Readers = {
    "memory": partial(values.size, least=MIB, most=2**40),
    "disk": partial(values.size, least=256 * 1024, most=2**44),
    "trace_disk": partial(values.size, least=0, most=2**48),
    "trace_memory": partial(values.size, least=0, most=2**40),
    "topology_memory": partial(values.size, least=0, most=2**40),
}
_LIMITS: _Readers = {
    "allowed": values.flag,
    "links": partial(values.number, least=0, most=4000),
    "selector_entries": partial(values.number, least=0, most=4096),
    "buffered_bytes": partial(values.size, least=16 * 1024, most=2**40),
    "spill_bytes": partial(values.size, least=0, most=2**48),
    "packets_per_second": partial(values.number, least=0, most=2**32 - 1),
    "profiles": partial(values.number, least=0, most=10_000),
    "stored_bytes": partial(values.size, least=0, most=128 * MIB),
    "trace_bytes": partial(values.size, least=0, most=2**44),
    "trace_memory_bytes": partial(values.size, least=0, most=2**40),
    "topologies": partial(values.number, least=0, most=100),
    "server_runs": partial(values.number, least=0, most=1000),
    "topology_bytes": partial(values.size, least=0, most=2**40),
    "reports": partial(values.number, least=1, most=10_000),
    "max_lifetime": values.duration,
    "requests_per_second": partial(values.number, least=0, most=1_000_000),
    "request_burst": partial(values.number, least=1, most=1_000_000),
    "request_bytes": partial(values.size, least=4096, most=128 * MIB),
}
_IDENTITIES: _Readers = {
    "uid": partial(values.number, least=1, most=LAST_UID),
    "cgroup": values.cgroup_path,
    "interface": values.interface,
}


@dataclass(frozen=True)
class Definition:
    """A sliver that the policy names. With both, its packets are known by `interface` and its callers by `cgroup`."""

    name: str
    uid: int | None = None
    cgroup: str | None = None
    interface: str | None = None


@dataclass(frozen=True)
class Config:
    """The node's policy. Times are in seconds, and sizes in bytes. `path` is None if there is no file."""

    path: Path | None
    site_profile_dir: Path
    vsys: VsysSettings
    min_uid: int = 1000
    allowed_system_users: frozenset[str] = frozenset()
    default_lifetime: int = DAY_SECONDS
    dashboard_url: str = DEFAULT_DASHBOARD_URL
    monitor_tokens: frozenset[str] = frozenset()
    reserved_ports: str = ""
    hook: tuple[str, ...] = ()
    hook_timeout: int = 10
    memory: int = 2048 * MIB
    disk: int = 2048 * MIB
    trace_disk: int = 16_384 * MIB
    trace_memory: int = 512 * MIB
    topology_memory: int = 2048 * MIB
    fleet: Fleet | None = None
    limits: Limits = field(default_factory=Limits)
    # In the file's order, since a later group overrides an earlier one.
    by_group: dict[str, Overrides] = field(default_factory=dict)
    by_sliver: dict[str, Overrides] = field(default_factory=dict)
    definitions: dict[str, Definition] = field(default_factory=dict)

    @cached_property
    def by_uid(self) -> dict[int, Definition]:
        return {each.uid: each for each in self.definitions.values() if each.uid is not None}

    @cached_property
    def by_cgroup(self) -> dict[str, Definition]:
        return {each.cgroup: each for each in self.definitions.values() if each.cgroup}

    @cached_property
    def limits_need_accounts(self) -> bool:
        return bool(self.by_group) or any(not name.isdigit() for name in self.by_sliver.keys() - self.definitions)


def load_config(named_file: Path | None) -> Config:
    """Read the file that was named, or else the default one, which need not exist. Raise ValueError if it is bad."""
    path = (named_file or DEFAULT_CONFIG_FILE).absolute()
    if named_file is None and not path.exists():
        return replace(parse_config("", path), path=None)
    # /dev/null is a way to ask for the defaults.
    return parse_config("", path) if path.is_char_device() else parse_file(path, lambda text: parse_config(text, path))


def parse_config(text: str, path: Path) -> Config:
    top = values.table("", parse_toml(text), (*_TOP, "node", "limits", "groups", "slivers", "vsys", "fleet"))
    groups = values.table("[groups]", top.get("groups", {}))
    by_sliver, definitions = _read_slivers(values.table("[slivers]", top.get("slivers", {})))
    return Config(
        path,
        path.parent / "profiles",
        parse_settings(top.get("vsys", {}), path.parent),
        **{key: read(key, top[key]) for key, read in _TOP.items() if key in top},
        **_read("[node]", top.get("node", {}), _NODE),
        fleet=parse_fleet(top["fleet"], path.parent) if "fleet" in top else None,
        limits=Limits(**_read("[limits]", top.get("limits", {}), _LIMITS)),
        by_group={name: _read(_heading("groups", name), table, _LIMITS) for name, table in groups.items()},
        by_sliver=by_sliver,
        definitions=definitions,
    )


def _read_slivers(tables: Mapping[str, object]) -> tuple[dict[str, Overrides], dict[str, Definition]]:
    by_sliver, definitions = {}, {}
    named_by: dict[tuple[str, object], str] = {}
    for name, table in tables.items():
        where = _heading("slivers", check_name(name, "[slivers]"))
        if name.isdigit() and name != str(int(name)):
            raise ValueError(f"{where}: a uid has no leading zero: write {int(name)}")
        by_sliver[name] = _read(where, table, {**_IDENTITIES, **_LIMITS})
        identities = {key: by_sliver[name].pop(key) for key in _IDENTITIES if key in by_sliver[name]}
        if not identities:
            continue
        if name.isdigit() or name == "root":
            raise ValueError(f"{where}: this name stands for a uid already: give the sliver another")
        if "uid" in identities and len(identities) > 1:
            raise ValueError(f"{where}: uid cannot go with cgroup or interface: keep one")
        for key, value in identities.items():
            if (other := named_by.setdefault((key, value), name)) != name:
                raise ValueError(f"{where}: {key} {quote(str(value))} is {other}'s already: give each its own")
        definitions[name] = Definition(name, **identities)
    return by_sliver, definitions


def _read(where: str, table: object, readers: _Readers) -> Overrides:
    for key in values.table(where, table).keys() & _TOP.keys():
        raise ValueError(f"{key} does not belong in {where}: move it above the first heading")
    return {key: readers[key](f"{where} {key}", value) for key, value in values.table(where, table, readers).items()}


def _heading(kind: str, name: str) -> str:
    return f"[{kind}.{name if re.fullmatch('[A-Za-z0-9_-]{1,64}', name) else quote(name)}]"
