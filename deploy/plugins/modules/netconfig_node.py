from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import installer, layout, services, switch, tunnel
from ..module_utils.command import NodeError
from ..module_utils.layout import Layout
from ..module_utils.manifest import Manifest
from ..module_utils.plan import Site
from ..module_utils.releases import Release

DOCUMENTATION = """
module: netconfig_node
short_description: Switch a node to a release and its settings, wholly or not at all
description:
  - The role's own module. Use the role, whose variables are the stable interface.
author: The netconfig project
options:
  state: {type: str, choices: [present, absent, purged], default: present, description: V(purged) deletes the database.}
  bundle: {type: dict, description: What the bundle's C(bundle.json) holds.}
  python: {type: str, description: The version of the node's Python.}
  settings: {type: dict, description: Texts by their paths below C(/etc/netconfigd).}
  dashboard: {type: bool, default: false, description: Whether the dashboard runs.}
  drop_ins: {type: dict, description: The dashboard's settings, by the unit that they add to.}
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


def install(module: AnsibleModule, node: Layout) -> dict[str, Any]:
    given = module.params
    python = f"/usr/bin/python{given['python']}"
    # By its plain name, the distribution's Python is still there after the distribution's upgrade.
    python = "/usr/bin/python3" if Path("/usr/bin/python3").resolve() == Path(python).resolve() else python
    release = Release.of_bundle(given["bundle"], node.incoming / "release.tar.gz", python, given["python"])
    site = Site(
        settings=given["settings"],
        drop_ins=given["drop_ins"],
        has_dashboard=given["dashboard"],
        fleet=given["fleet"],
        fleet_token=given["fleet_token"],
        topology_key=given["topology_key"],
        vsys={"directory": given["vsys_directory"], "slices": given["vsys_slices"]}
        if given["vsys_directory"]
        else None,
    )
    manner = installer.Manner(module.warn, given["wait_for_runs"], given["interrupt_runs"], module.check_mode)
    plan, result = installer.install(node, release, site, manner)
    return result | {"restarted": plan.restarts} | ({"diff": plan.diff()} if module._diff else {})


def uninstall(module: AnsibleModule, node: Layout) -> dict[str, Any]:
    purge = module.params["state"] == "purged"
    doomed = [*map(Path, Manifest.read(node).paths), node.home, *([layout.STATE] if purge else [])]
    found = [str(path) for path in doomed if os.path.lexists(path)]
    # Without our files, the device is that of an installation that the role did not make.
    found += [f"the device {tunnel.DEVICE}"] if found and tunnel.index() else []
    if found:
        switch.check_not_packaged(node)
    if found and services.has_foreign_backend():
        raise NodeError("this node runs a netconfigd that the role did not install: stop it first")
    if found and not module.check_mode:
        switch.remove(node, keeps_settings=False, purge=purge)
    return {"changed": bool(found), "diff": {"before": "".join(f"{path}\n" for path in found), "after": ""}}


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "state": {"choices": ["present", "absent", "purged"], "default": "present"},
            "python": {"type": "str"},
            **{name: {"type": "dict"} for name in ("bundle", "settings", "drop_ins", "fleet")},
            **{name: {"type": "str", "no_log": True} for name in ("fleet_token", "topology_key")},
            "dashboard": {"type": "bool", "default": False},
            "vsys_directory": {"type": "str", "default": ""},
            "vsys_slices": {"type": "list", "elements": "str", "default": []},
            "wait_for_runs": {"type": "int", "default": 0},
            "interrupt_runs": {"type": "bool", "default": False},
        },
        required_if=[("state", "present", ("bundle", "python", "settings", "drop_ins"))],
        supports_check_mode=True,
    )
    node = Layout()
    try:
        installer.claim(node)
        result = install(module, node) if module.params["state"] == "present" else uninstall(module, node)
    except (NodeError, OSError) as error:
        module.fail_json(msg=str(error))
    module.exit_json(**result)


if __name__ == "__main__":
    main()
