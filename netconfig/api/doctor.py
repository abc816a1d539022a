"""The doctor's checks that need no backend. What needs root is asked of the backend, if one answers."""

from __future__ import annotations

import os

from netconfig.api.backend import Backend
from netconfig.api.channel import exchange
from netconfig.shared import operations as ops
from netconfig.shared.checks import check, engine_checks, kernel_checks
from netconfig.shared.errors import NetconfigError, UnavailableError
from netconfig.shared.records import Check

_ENGINE_TIMEOUT_SECONDS = 3
_NO_SERVICE = (
    "none is installed, so there are no standing links. 'run --server' and topologies need only the check "
    "'topologies', and a plain run under sudo needs 'kernel' and 'cgroup2'"
)


def examine(backend: Backend) -> list[Check]:
    try:
        checks = backend.call(ops.Diagnose()).checks
    except UnavailableError as error:
        if backend.private:
            return [check("service", "failed", _NO_SERVICE), *kernel_checks(), _cgroup_check(), *_own_checks(backend)]
        return [check("channel", "failed", str(error)), *_without_backend(backend.path)]
    except NetconfigError as error:
        if error.code in ("unknown_sliver", "usage"):
            raise
        return [check("access", "failed", str(error)), *_without_backend(backend.path)]
    return [check("channel", "ok", f"netconfigd answers at {backend.path}"), *checks, *_own_checks(backend)]


def _own_checks(backend: Backend) -> list[Check]:
    # What root or a token's carrier may do says nothing of the user.
    if backend.token or backend.sliver:
        return []
    return [_namespace_check(), *_congestion_checks(), *_limit_checks()]


def _namespace_check() -> Check:
    from netconfig.topology.keeping import probe

    if problem := probe():
        return check("topologies", "warning", f"they cannot be used, since {problem}")
    return check("topologies", "ok", "you may make user and network namespaces")


def _congestion_checks() -> list[Check]:
    available, allowed = (
        _read(f"/proc/sys/net/ipv4/tcp_{which}_congestion_control").split() for which in ("available", "allowed")
    )
    if not allowed or os.geteuid() == 0:
        return []
    message = f"your programs may choose {', '.join(allowed)}"
    remedy = "ask the administrator to add it to net.ipv4.tcp_allowed_congestion_control"
    if barred := [name for name in available if name not in allowed]:
        message += f", but not {', '.join(barred)}: to use one, run with --server, or {remedy}"
        return [check("congestion", "warning", message)]
    return [check("congestion", "ok", f"{message}; for another, {remedy}")]


def _limit_checks() -> list[Check]:
    """Check the limits of the parent cgroup, which also hold for a run, whose own cgroup has no controllers."""
    paths = [line[3:] for line in _read("/proc/self/cgroup").splitlines() if line.startswith("0::")]
    directories = [mount + path for mount in _cgroup_mounts()[:1] for path in paths]
    return [
        check(
            "limits",
            "warning",
            f"your cgroup's {name} is {limit}. That holds in a run too, but programs that read only their own "
            "cgroup's, such as Node.js and older JVMs, find none there: give them their limit with their own options",
        )
        for directory in directories
        for name in ("memory.max", "cpu.max")
        if (limit := _read(f"{directory}/{name}").strip()) and not limit.startswith("max")
    ]


def _without_backend(channel: str) -> list[Check]:
    # An engine that was started apart outlives the backend. Only root can ask it.
    path = os.environ.get("DUMMYNET_SOCKET") or os.path.join(os.path.dirname(channel), "dummynet.sock")
    if os.geteuid() != 0:
        engine = check("engine", "warning", "not checked: without the backend's answer, only root can ask the engine")
        return [*kernel_checks(), engine, _cgroup_check()]
    try:
        status = exchange(path, {"op": "status"}, _ENGINE_TIMEOUT_SECONDS)
    except NetconfigError:
        status = {}
    if "attach" in status:
        return [*engine_checks(status), _cgroup_check()]
    message = f"no engine answers at {path}, so nothing is emulated: start netconfigd, which starts one"
    return [*kernel_checks(), check("engine", "failed", message), _cgroup_check()]


def _read(path: str) -> str:
    """Return nothing for a file that this kernel or this container does not have."""
    try:
        with open(path, errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def _cgroup_mounts() -> list[str]:
    mounts = map(str.split, _read("/proc/self/mounts").splitlines())
    return [fields[1] for fields in mounts if fields[2] == "cgroup2" and os.path.exists(f"{fields[1]}/cgroup.procs")]


def _cgroup_check() -> Check:
    if places := _cgroup_mounts():
        return check("cgroup2", "ok", f"mounted at {places[0]}")
    return check("cgroup2", "warning", "none is mounted here, and 'netconfig run' needs one where netconfigd runs")
