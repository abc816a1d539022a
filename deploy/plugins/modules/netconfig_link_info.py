from __future__ import annotations

from functools import partial

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.command import NodeError, find_netconfig, netconfig

DOCUMENTATION = """
module: netconfig_link_info
short_description: List your links, with their fidelity reports
description:
  - It needs no root, and changes nothing.
author: The netconfig project
options:
  type: {type: str, choices: [client, server, service], default: client, description: The type of the one link wanted.}
  selector: {type: str, description: "Only this link or, if it has ended, its final report. Otherwise all are listed."}
  sliver: {type: str, description: For root - whose links they are.}
"""

EXAMPLES = """
- name: Collect the links
  netconfig.emulator.netconfig_link_info:
  register: info
  failed_when: info.degraded
"""

RETURN = """
links:
  description: Each as C(netconfig show --json) gives it, with the rest of C(netconfig report --json) under C(report).
  type: list
  returned: success
degraded: {description: Whether the emulator fell behind on any of them., type: bool, returned: success}
ended: {description: "Whether one has ended, after which its traffic was not emulated.", type: bool, returned: success}
"""


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "type": {"choices": ["client", "server", "service"], "default": "client"},
            **{name: {"type": "str"} for name in ("selector", "sliver")},
        },
        supports_check_mode=True,
    )
    given = module.params
    try:
        ask = partial(netconfig, find_netconfig(module), *(["--sliver", given["sliver"]] if given["sliver"] else []))
        if given["selector"]:
            names = [(given["type"], given["selector"])]
        else:
            found = ask("show")["links"]
            names = [("run", each["run"]) if each["run"] else (each["type"], each["selector"]) for each in found]
        reports = [ask("report", *name) for name in names]
    except NodeError as error:
        module.fail_json(msg=str(error), code=error.code)
    links = [report.pop("link") | {"report": report} for report in reports]
    degraded, ended = any(link["fidelity"] != "ok" for link in links), any(report["end"] for report in reports)
    module.exit_json(changed=False, links=links, degraded=degraded, ended=ended)


if __name__ == "__main__":
    main()
