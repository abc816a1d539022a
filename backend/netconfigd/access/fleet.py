"""The policy's table [fleet]: the machines that a topology may span, and the key that they share."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path

from netconfig.shared import netlink
from netconfig.shared.errors import quote
from netconfigd.access import config_values as values

DEFAULT_PORT = 8471

_LEAST_KEY_CHARACTERS = 32


@dataclass(frozen=True)
class Fleet:
    name: str
    # This machine is among them.
    machines: Mapping[str, netlink.Address]
    port: int
    key: bytes = field(repr=False)

    def id_of(self, sliver: str, topology: str, plan_sha256: str) -> list[int]:
        """Return what a topology is known by on every machine. No other sliver's can have the same."""
        return list(hashlib.sha256(f"{sliver} {topology} {plan_sha256}".encode()).digest()[:16])


def parse_fleet(table: object, directory: Path) -> Fleet:
    settings = values.table("[fleet]", table, ("name", "machines", "port", "key_file"))
    machines = {}
    for name, address in values.table("[fleet.machines]", settings.get("machines", {})).items():
        try:
            machines[name] = ip_address(address if isinstance(address, str) else "")
        except ValueError:
            raise ValueError(
                f'[fleet.machines] {quote(name)} must be an address in quotes, such as "192.0.2.1"'
            ) from None
    if len({address.version for address in machines.values()}) > 1:
        raise ValueError("[fleet.machines] must be all IPv4 or all IPv6")
    if not isinstance(own := settings.get("name"), str) or own not in machines:
        raise ValueError("[fleet] name must say which of [fleet.machines] this one is")
    port = values.number("[fleet] port", settings.get("port", DEFAULT_PORT), 1, 65_535)
    return Fleet(own, machines, port, _read_key(directory / str(settings.get("key_file", "fleet.key"))))


def _read_key(path: Path) -> bytes:
    remedy = f"give each machine the same {_LEAST_KEY_CHARACTERS} or more random characters there, with mode 600"
    try:
        is_private = path.is_file() and not path.stat().st_mode & 0o077
        secret = path.read_bytes().strip() if is_private else b""
    except OSError:
        secret = b""
    if len(secret) < _LEAST_KEY_CHARACTERS:
        raise ValueError(f"[fleet] key_file {quote(str(path))} is missing, short or open to others: {remedy}")
    return hashlib.sha256(secret).digest()[:16]
