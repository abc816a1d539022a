from __future__ import annotations

import fcntl
import os
import signal
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import layout, releases, services, switch, tunnel
from ..module_utils.command import NodeError
from ..module_utils.plan import Plan, read_manifest

DOCUMENTATION = """
module: netconfig_node
short_description: Switch a node to a release and its settings, wholly or not at all
description:
  - The role's own module. Use the role, whose variables are the stable interface.
author: The netconfig project
options:
  state: {type: str, choices: [present, absent, purged], default: present, description: V(purged) deletes the database.}
  release: {type: str, description: The name of the release's directory.}
  python: {type: str, description: The version of the node's Python.}
  engine_sha256: {type: str, description: The hash of the release's engine.}
  settings: {type: dict, description: Texts by their paths below C(/etc/netconfigd).}
  units: {type: dict, description: Texts by their units' names. An empty one is not installed.}
  fleet: {type: dict, description: The fleet page's URLs by node.}
  fleet_token: {type: str, description: Its token.}
  topology_key: {type: str, description: The key of topologies across machines.}
  vsys_directory: {type: str, default: "", description: A vsys daemon's backend directory.}
  vsys_slices: {type: list, elements: str, default: [], description: The slices that get our backends.}
  wait_for_runs: {type: int, default: 0, description: The seconds for which a restart of the engine waits.}
  interrupt_runs: {type: bool, default: false, description: Whether it then goes ahead.}
"""

EXAMPLES = """
- name: Take netconfig off the node
  netconfig.emulator.netconfig_node:
    state: absent
"""

RETURN = """
restarted: {description: The units that were restarted., type: list, returned: if present}
proof_ms: {description: The delay of a packet through a link of 40 ms., type: float, returned: after a change}
"""


def install(module: AnsibleModule) -> dict[str, Any]:
    wanted, was_cut_off = module.params, layout.JOURNAL.exists() or layout.HOLD.exists()
    if was_cut_off:
        module.warn("an earlier switch of this node was cut off, so it goes back first")
        for problem in [] if module.check_mode else switch.go_back():
            module.warn(problem)
    plan = Plan(wanted)
    result = {"changed": was_cut_off or not plan.is_empty, "restarted": plan.restarts}
    result |= {"diff": plan.diff()} if module._diff else {}
    if plan.is_empty:
        return result
    try:
        if not module.check_mode:
            releases.stage(wanted["release"], wanted["python"])
        if (plan.release / "complete").exists():
            releases.check_settings(wanted["release"], wanted["settings"], wanted["topology_key"], plan.changes)
        if not module.check_mode:
            outcome = switch.switch(plan, wanted["wait_for_runs"], interrupt_runs=wanted["interrupt_runs"])
            result["proof_ms"] = outcome["proof_ms"]
            for note in outcome["notes"]:
                module.warn(note)
    finally:
        if not module.check_mode and not layout.JOURNAL.exists():
            releases.prune()
    return result


def uninstall(module: AnsibleModule) -> dict[str, Any]:
    purge = module.params["state"] == "purged"
    doomed = [*read_manifest()["paths"], layout.HOME, *([layout.STATE] if purge else [])]
    found = [str(path) for path in doomed if os.path.lexists(path)]
    # Without our files, the device is that of an installation that the role did not make.
    found += [f"the device {tunnel.DEVICE}"] if found and tunnel.index() else []
    if found and services.has_foreign_backend():
        raise NodeError("this node has a netconfig that the role did not install: stop it, or run 'make uninstall'")
    if found and not module.check_mode:
        switch.remove(purge=purge)
    return {"changed": bool(found), "diff": {"before": "".join(f"{path}\n" for path in found), "after": ""}}


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "state": {"choices": ["present", "absent", "purged"], "default": "present"},
            **{name: {"type": "str"} for name in ("release", "python", "engine_sha256")},
            **{name: {"type": "dict"} for name in ("settings", "units", "fleet")},
            **{name: {"type": "str", "no_log": True} for name in ("fleet_token", "topology_key")},
            "vsys_directory": {"type": "str", "default": ""},
            "vsys_slices": {"type": "list", "elements": "str", "default": []},
            "wait_for_runs": {"type": "int", "default": 0},
            "interrupt_runs": {"type": "bool", "default": False},
        },
        required_if=[("state", "present", ("release", "python", "engine_sha256", "settings", "units"))],
        supports_check_mode=True,
    )
    os.umask(0o022)
    # A lost connection must not end a switch half way.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        if layout.HOME.is_dir():
            fcntl.flock(os.open(layout.HOME, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
        result = install(module) if module.params["state"] == "present" else uninstall(module)
    except BlockingIOError:
        module.fail_json(msg="another roll-out is changing this node: wait for it")
    except (NodeError, OSError) as error:
        module.fail_json(msg=str(error))
    module.exit_json(**result)


if __name__ == "__main__":
    main()
