from __future__ import annotations

import re
import shlex
from collections.abc import Callable
from functools import partial
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.command import NodeError, find_netconfig, netconfig

DOCUMENTATION = """
module: netconfig_link
short_description: Give your own traffic an emulated link, or take it away
description:
  - It needs no root. A link that already has these options is not touched, so its counters and its expiry go on.
  - A seed counts only if O(link) states one.
author: The netconfig project
options:
  type: {type: str, choices: [client, server, service], default: client, description: Whose ports the selector names.}
  selector: {type: str, required: true, description: "Ports and remote addresses, such as V(80,443@10.0.0.0/8)."}
  link: {type: str, description: "The link, such as V(profile 3g IN plr 1%). The files that it names are the node's."}
  lifetime: {type: str, description: "Such as V(2hours). It is for a link that is created, changed or reset."}
  reset: {type: bool, default: false, description: Start the counters and the lifetime of an existing link again.}
  state: {type: str, choices: [present, absent], default: present, description: Whether the link exists.}
  sliver: {type: str, description: For root - whose link it is.}
"""

EXAMPLES = """
- name: Put web traffic on 3G
  netconfig.emulator.netconfig_link:
    selector: "80,443"
    link: profile 3g
    lifetime: 2hours
"""

RETURN = """
link: {description: "The link as C(netconfig show --json) gives it, or its last report.", type: dict, returned: if any}
"""

Json = dict[str, Any]
Ask = Callable[..., Json]

_SEED = re.compile(r"(?:^| )(seed|trace-seed) (\d+)")


def make_present(module: AnsibleModule, ask: Ask, name: list[str]) -> Json:
    lifetime = ["-t", module.params["lifetime"]] if module.params["lifetime"] else []
    try:
        words = ["config", *name, *shlex.split(module.params["link"])]
    except ValueError as error:
        raise NodeError(f"the link cannot be split into words ({error}): mend its quotes") from None
    # A seed that was not stated is drawn anew each time.
    first, second = (ask(*lifetime, "--dry-run", *words) for _ in range(2))
    old, (link,) = first["replaced"], first["links"]
    drawn = {(side, seed) for side, seed, _ in seeds(link) ^ seeds(second["links"][0])}
    before, after = describe(old, drawn), describe(link, drawn)
    is_reset = bool(old and module.params["reset"])
    if before == after:
        link = old
    elif not module.check_mode:
        change = ask(*lifetime, *words)
        (link,) = change["links"]
        for note in change["notes"]:
            module.warn(note)
    if is_reset and not module.check_mode:
        ask(*lifetime, "refresh", *name)
        (link,) = ask("reset", *name)["links"]
    return {"changed": before != after or is_reset, "link": link, "diff": {"before": before, "after": after}}


def make_absent(module: AnsibleModule, ask: Ask, name: list[str]) -> Json:
    try:
        (link,) = ask(*(["--dry-run"] if module.check_mode else []), "delete", *name)["links"]
    except NodeError as error:
        if error.code != "link_not_found":
            raise
        return {"changed": False}
    return {"changed": True, "link": link, "diff": {"before": describe(link, set()), "after": ""}}


def seeds(link: Json) -> set[tuple[str, str, str]]:
    return {(side, *seed) for side, pipe in link["pipes"].items() for seed in _SEED.findall(pipe["options"])}


def describe(link: Json | None, without: set[tuple[str, str]]) -> str:
    """`without` has sides, each with the name of a seed."""
    if link is None:
        return ""
    lines = [f"{link['type']} {link['selector']}\n"]
    for side, pipe in sorted(link["pipes"].items()):
        options = pipe["options"]
        for seed in _SEED.finditer(pipe["options"]):
            options = options.replace(seed[0], "") if (side, seed[1]) in without else options
        lines.append(f"{side.upper()} {options}\n")
    return "".join(lines)


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "type": {"choices": ["client", "server", "service"], "default": "client"},
            "selector": {"type": "str", "required": True},
            **{name: {"type": "str"} for name in ("link", "lifetime", "sliver")},
            "reset": {"type": "bool", "default": False},
            "state": {"choices": ["present", "absent"], "default": "present"},
        },
        required_if=[("state", "present", ["link"])],
        supports_check_mode=True,
    )
    given = module.params
    try:
        ask = partial(netconfig, find_netconfig(module), *(["--sliver", given["sliver"]] if given["sliver"] else []))
        make = make_present if given["state"] == "present" else make_absent
        result = make(module, ask, [given["type"], given["selector"]])
    except NodeError as error:
        module.fail_json(msg=str(error), code=error.code)
    module.exit_json(**result)


if __name__ == "__main__":
    main()
