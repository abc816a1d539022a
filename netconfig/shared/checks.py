"""The doctor's checks of the kernel and the engine, which the backend makes or, without one, the client."""

import os
from typing import Literal

from netconfig.shared.record import Json
from netconfig.shared.records import Check


def check(name: str, status: Literal["ok", "warning", "failed"], message: str, link: str | None = None) -> Check:
    return Check(name=name, status=status, message=message, link=link)


def kernel_checks(root: str = "/") -> list[Check]:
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


def engine_checks(status: Json) -> list[Check]:
    """Read the engine's `status` reply."""
    checks = [
        check("kernel", "ok", f"Linux {os.uname().release} runs the classifier, attached by {status['attach']}"),
        check("engine", "ok", f"dummynetd {status['release']} is running"),
    ]
    if not status["realtime"]:
        message = "the engine has no real-time priority, so a busy node makes packets late: let it have CAP_SYS_NICE"
        checks.append(check("priority", "warning", f"{message}, in a cgroup with real-time runtime"))
    if not status["socket_cgroups"]:
        message = "runs and cgroup slivers cannot work, since this kernel stopped telling a socket's cgroup when"
        remedy = "boot with cgroup_no_v1=net_cls,net_prio, or Linux 5.15 or later"
        checks.append(check("socket_cgroups", "warning", f"{message} net_cls or net_prio was used: {remedy}"))
    checks += (check("interfaces", "warning", problem) for problem in status["problems"])
    if not status["problems"]:
        checks.append(check("interfaces", "ok", f"all {len(status['interfaces'])} interfaces are emulated"))
    checks += (check("ruleset", "warning", problem) for problem in status["admin_problems"])
    return checks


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
