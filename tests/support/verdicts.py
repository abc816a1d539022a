"""Assertions on a link's verdict."""

import json
from collections.abc import Mapping
from typing import Any

from tests.support.hosts import User

# What a busy host can bring upon any link.
_LATENESS = "late"


def causes(link: Mapping[str, Any]) -> set[str]:
    """Those of its episodes, but for mere lateness."""
    return {episode["cause"] for episode in link["episodes"]} - {_LATENESS}


def assert_unemulated(user: User, **packets_by_cause: int) -> None:
    """The user's only link has let just these past, reads degraded for it, and the doctor says why."""
    __tracebackhide__ = True
    link = user.link()
    assert (link["unemulated"], link["fidelity"]) == (packets_by_cause, "degraded"), link
    assert causes(link) == set(packets_by_cause), link
    checks = json.loads(user.netconfig("doctor --json").stdout)["checks"]
    explained = " ".join(check["message"] for check in checks if check["name"] == "unemulated")
    assert all(f"({cause}): " in explained for cause in packets_by_cause), explained


def assert_all_emulated(user: User) -> None:
    __tracebackhide__ = True
    link = user.link()
    assert (link["matched"], link["unemulated"], causes(link)) == (True, {}, set()), link


def run_report(user: User, arguments: str) -> tuple[int, str, dict[str, Any]]:
    """Gives the status of `netconfig run`, the command's output, and the link's report."""
    result = user.netconfig(f"run --json {arguments}", check=False)
    return result.returncode, result.stdout, json.loads(result.stderr.splitlines()[-1])["link"]
