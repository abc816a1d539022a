"""The doctor's checks that need no backend. What needs root is asked of the backend, if one answers."""

from __future__ import annotations

import os

from netconfig.channel import exchange
from netconfig.errors import NetconfigError, UnavailableError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal

    from netconfig.backend import Backend
    from netconfig.reports import Json

    Status = Literal["ok", "warning", "failed"]

_ENGINE_TIMEOUT_SECONDS = 3


def check(name: str, status: Status, message: str, link: str | None = None) -> Json:
    return {"name": name, "status": status, "message": message, "link": link}


def examine(backend: Backend) -> list[Json]:
    try:
        checks = backend.call({"op": "doctor"})["checks"]
    except UnavailableError as error:
        return [check("channel", "failed", str(error)), *_without_backend(backend.path)]
    except NetconfigError as error:
        if error.code in ("unknown_sliver", "usage"):
            raise
        return [check("access", "failed", str(error)), *_without_backend(backend.path)]
    return [check("channel", "ok", f"netconfigd answers at {backend.path}"), *checks, *_own_checks(backend)]


def _own_checks(backend: Backend) -> list[Json]:
    # What root or a token's carrier may do says nothing of the user.
    if backend.token or backend.sliver:
        return []
    return [_namespace_check(), *_congestion_checks(), *_limit_checks()]


def _namespace_check() -> Json:
    from netconfig.topology.keeping import probe

    if problem := probe():
        return check("topologies", "warning", f"they cannot be used, since {problem}")
    return check("topologies", "ok", "you may make user and network namespaces")


def _congestion_checks() -> list[Json]:
    available, allowed = (
        _read(f"/proc/sys/net/ipv4/tcp_{which}_congestion_control").split() for which in ("available", "allowed")
    )
    if not allowed or os.geteuid() == 0:
        return []
    message = f"your programs may choose {', '.join(allowed)}"
    remedy = "ask the administrator to add it to net.ipv4.tcp_allowed_congestion_control"
    if barred := [name for name in available if name not in allowed]:
        return [check("congestion", "warning", f"{message}, but not {', '.join(barred)}: to use one, {remedy}")]
    return [check("congestion", "ok", f"{message}; for another, {remedy}")]


def _limit_checks() -> list[Json]:
    """A run's cgroup has no controllers, since its parent has processes. The parent's limits hold all the same."""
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


def kernel_checks(root: str = "/") -> list[Json]:
    """Look for what the engine needs. This is for when none runs: a running one is the better proof."""
    missing = []
    if not os.path.exists(os.path.join(root, "proc/sys/kernel/unprivileged_bpf_disabled")):
        missing.append("the kernel has no eBPF: boot one with CONFIG_BPF_SYSCALL")
    if not os.path.exists(os.path.join(root, "dev/net/tun")):
        missing.append("there is no /dev/net/tun here: on the node, run 'modprobe tun'")
    options = _kernel_options(root)
    if (
        options
        and "CONFIG_NET_XGRESS" not in options
        and not {"CONFIG_NET_CLS_BPF", "CONFIG_NET_SCH_INGRESS"} <= options
    ):
        missing.append(
            "the kernel cannot attach eBPF to tc: boot one with CONFIG_NET_CLS_BPF and CONFIG_NET_SCH_INGRESS"
        )
    found = "eBPF, tc hooks and TUN" if options else "eBPF and TUN; its configuration cannot be read, to check for tc"
    failures = [check("kernel", "failed", text) for text in missing]
    return failures or [check("kernel", "ok", f"Linux {os.uname().release} has {found}")]


def engine_checks(status: Json) -> list[Json]:
    """Read the engine's `status` reply."""
    checks = [
        check("kernel", "ok", f"Linux {os.uname().release} runs the classifier, attached by {status['attach']}"),
        check("engine", "ok", f"dummynetd {status['release']} is running"),
    ]
    if not status["realtime"]:
        message = "the engine has no real-time priority, so a busy node makes packets late: let it have CAP_SYS_NICE"
        checks.append(check("priority", "warning", f"{message}, in a cgroup with real-time runtime"))
    if not status.get("socket_cgroups", True):
        message = "runs and cgroup slivers cannot work, since this kernel stopped telling a socket's cgroup when"
        remedy = "boot with cgroup_no_v1=net_cls,net_prio, or Linux 5.15 or later"
        checks.append(check("socket_cgroups", "warning", f"{message} net_cls or net_prio was used: {remedy}"))
    checks += (check("interfaces", "warning", problem) for problem in status["problems"])
    if not status["problems"]:
        checks.append(check("interfaces", "ok", f"all {len(status['interfaces'])} interfaces are emulated"))
    checks += (check("ruleset", "warning", problem) for problem in status.get("admin_problems", []))
    return checks


def _without_backend(channel: str) -> list[Json]:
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


def _cgroup_check() -> Json:
    if places := _cgroup_mounts():
        return check("cgroup2", "ok", f"mounted at {places[0]}")
    return check("cgroup2", "warning", "none is mounted here, and 'netconfig run' needs one where netconfigd runs")


def _kernel_options(root: str) -> set[str]:
    """Return the options that the kernel was built with, or nothing if it does not say."""
    import gzip

    for path in ("proc/config.gz", f"boot/config-{os.uname().release}"):
        try:
            with open(os.path.join(root, path), "rb") as file:
                text = gzip.decompress(file.read()) if path.endswith(".gz") else file.read()
        except (OSError, EOFError):
            continue
        return {line[:-2] for line in text.decode(errors="replace").splitlines() if line.endswith(("=y", "=m"))}
    return set()
