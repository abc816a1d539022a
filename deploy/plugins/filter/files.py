"""Turns variables into the texts of files."""

from __future__ import annotations

import csv
import hashlib
import io
import json
import re
from collections.abc import Callable, Iterable, Mapping
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Any
from urllib.parse import urlsplit

from ansible.errors import AnsibleFilterError

from ..module_utils.toml_text import HEADER, to_toml


def settings_files(
    policy: Mapping[str, Any], slivers: list[Mapping[str, Any]], profiles: Mapping[str, Any], url: str, token: str
) -> dict[str, str]:
    """Return the files of /etc/netconfigd, by their paths below it."""
    settings = dict(policy)
    if url:
        settings["dashboard_url"] = url
    if token:
        settings["monitor_tokens"] = [hashlib.sha256(token.encode()).hexdigest(), *policy.get("monitor_tokens", [])]
    tables = settings["slivers"] = {}
    for sliver in slivers:
        if (name := str(sliver["name"])) in tables:
            raise AnsibleFilterError(f"netconfig_slivers lists {name} twice: keep one")
        tables[name] = {key: sliver.get(key) for key in ("uid", "cgroup", "interface")} | (sliver.get("limits") or {})
    files = {"netconfigd.toml": to_toml(settings)}
    if served := [sliver for sliver in slivers if sliver.get("directory")]:
        files["vsys.conf"] = HEADER + "".join(f"{sliver['directory']} {sliver['name']}\n" for sliver in served)
        files["vsys.acl"] = HEADER + "".join(f"{sliver['name']}\n" for sliver in served)
    for name, profile in profiles.items():
        if not re.fullmatch(r"[A-Za-z0-9][\w.+-]{0,80}", str(name)):
            raise AnsibleFilterError(f"{name!r} in netconfig_profiles cannot name a file: use letters, digits, ._+-")
        if isinstance(profile, Mapping):
            files[f"profiles/{name}.toml"] = to_toml(profile)
        elif re.search(r"\.[a-z]+$", str(name)):
            files[f"profiles/{name}"] = str(profile)
        else:
            raise AnsibleFilterError(f"the profile {name} needs keys such as in and out, or a suffix such as .netem")
    return files


def as_list(value: str | Iterable[str]) -> list[str]:
    """An argument spec lets text pass for a list, but does not make it one."""
    return value.replace(",", " ").split() if isinstance(value, str) else list(value)


def dashboards(hosts: Iterable[str], hostvars: Mapping[str, Mapping[str, Any]]) -> dict[str, str]:
    urls = {host: hostvars[host].get("netconfig_dashboard_url") for host in sorted(as_list(hosts))}
    if missing := [host for host, url in urls.items() if not url]:
        raise AnsibleFilterError(f"set netconfig_dashboard_url in the inventory for {', '.join(missing[:5])}")
    return {host: str(url) for host, url in urls.items()}


def machine_addresses(hosts: Iterable[str], hostvars: Mapping[str, Mapping[str, Any]]) -> dict[str, str]:
    """No name is resolved, since the list says whom a node accepts."""
    addresses: dict[IPv4Address | IPv6Address, str] = {}
    for host in sorted(as_list(hosts)):
        if host not in hostvars:
            raise AnsibleFilterError(f"{host} of netconfig_topology_hosts is not in the inventory: add it")
        given = hostvars[host].get("netconfig_topology_address") or hostvars[host].get("ansible_host") or host
        try:
            address = ip_address(str(given))
        except ValueError:
            raise AnsibleFilterError(
                f"{host} lacks an IP address (it has {given}): set netconfig_topology_address in the inventory"
            ) from None
        if (holder := addresses.setdefault(address, host)) != host:
            raise AnsibleFilterError(
                f"{holder} and {host} both have {address}: set netconfig_topology_address for each"
            )
    by_version = {address.version: host for address, host in addresses.items()}
    if len(by_version) > 1:
        raise AnsibleFilterError(
            f"{by_version[4]} has IPv4 and {by_version[6]} IPv6: give all a netconfig_topology_address of one kind"
        )
    return {host: str(address) for address, host in addresses.items()}


def prometheus_targets(urls: Mapping[str, str]) -> str:
    parts = {host: urlsplit(url) for host, url in urls.items()}
    targets = [
        {"targets": [url.netloc], "labels": {"instance": host, "__scheme__": url.scheme}} for host, url in parts.items()
    ]
    return json.dumps(targets, indent=2) + "\n"


def results_csv(hosts: Iterable[str], hostvars: Mapping[str, Mapping[str, Any]], variable: str) -> str:
    """A host without a row, such as one that was unreachable, gets an empty one."""
    rows = [{"node": host, **hostvars[host].get(variable, {})} for host in sorted(hosts)]
    columns = list(dict.fromkeys(column for row in rows for column in row))
    writer = csv.DictWriter(text := io.StringIO(), columns, quoting=csv.QUOTE_ALL, lineterminator="\n")
    writer.writeheader()
    writer.writerows({column: _inert(str(value)) for column, value in row.items()} for row in rows)
    return text.getvalue()


def _inert(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula, unless it is a number."""
    return f"'{cell}" if re.match(r"\s*[=+@-]", cell) and not re.fullmatch(r"[-+][\d.]+(e[-+]?\d+)?", cell) else cell


class FilterModule:
    def filters(self) -> dict[str, Callable[..., object]]:
        filters = (settings_files, as_list, dashboards, machine_addresses, prometheus_targets, results_csv)
        return {each.__name__: each for each in filters}
