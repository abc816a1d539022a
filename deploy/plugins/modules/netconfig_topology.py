from __future__ import annotations

import base64
import os
import secrets
import shlex
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.command import MAP_SECONDS, NodeError, find_netconfig, netconfig

DOCUMENTATION = """
module: netconfig_topology
short_description: Bring this machine's part of a topology up, change it, or take it down
description:
  - It needs no root. Run it on each of the map's machines as the same uid, with the same name, map, seed and changes.
  - A topology that is up with this map and seed is not touched. Without a map, it must be up already.
  - If the task fails, a topology that it brought up is taken down again.
author: The netconfig project
options:
  name: {type: str, required: true, description: The topology's name.}
  state: {type: str, choices: [present, absent], default: present, description: V(absent) ends its hosts' processes.}
  map: {type: path, description: The map's file on the node.}
  content: {type: str, description: "In place of O(map), its text."}
  files: {type: dict, description: "The files that O(content) names, in base64, by their paths from it."}
  seed: {type: int, default: 1, description: The seed that goes with the map.}
  lifetime: {type: str, description: "Such as V(2hours). It is for a topology that is brought up."}
  replace:
    type: bool
    default: false
    description: Take down one of this name with another map or seed, and its processes. Otherwise the task fails.
  changes:
    type: list
    elements: str
    default: []
    description:
      - Such as V(fail NL DE), with fail, restore, set, reset, cross or move. All are checked before any is made.
      - Each is compared with the topology as the task finds it, so none should undo another.
  wait:
    type: int
    default: 30
    description:
      - The seconds within which every other machine must answer, or 0 not to wait.
      - With more machines than forks, bring it up with 0, and wait in a second task.
"""

EXAMPLES = """
- name: Bring the map up
  netconfig.emulator.netconfig_topology:
    name: geant
    map: assigned.toml

- name: Cut one edge, and slow another
  netconfig.emulator.netconfig_topology:
    name: geant
    changes: [fail NL DE, set NL UK delay 30ms]
"""

RETURN = """
topology:
  description: The report, as C(netconfig topology show --json) gives it without the map and its loads.
  type: dict
  returned: if it is up, or ever was
hosts: {description: The hosts that are on this machine., type: list, returned: if it is up}
changes: {description: Those of O(changes) that were not so already., type: list, returned: if present}
"""

Json = dict[str, Any]

_VERBS = ("fail", "restore", "set", "reset", "cross", "move")
_BULK = ("nodes", "edges", "radio", "geographic", "cross_traffic", "loads", "now_ms")
_POLL_SECONDS = 0.2


class Topology:
    def __init__(self, module: AnsibleModule) -> None:
        self._given, self._is_check = module.params, module.check_mode
        self._name, self._program = module.params["name"], find_netconfig(module)

    def make_absent(self) -> Json:
        found = self._show()
        if not found or found["end"]:
            return {"changed": False, **outcome(found)}
        final = found if self._is_check else self._ask("down", self._name)["topology"]
        return {"changed": True, **outcome(final), "diff": {"before": describe(found), "after": ""}}

    def make_present(self) -> Json:
        changes = {text: split_change(text) for text in self._given["changes"]}
        found = self._show()
        old = found if found and not found["end"] else None
        new = self._bring_up(old)
        if not (current := new or old):
            ending = f" (its end was '{found['end']}')" if found else ""
            raise NodeError(f"topology {self._name} is not up{ending}: give its map", "topology_not_found")
        if new and self._is_check:
            made = list(changes)
        else:
            try:
                current = self._await_machines(self._ask("show", self._name)["topology"] if new else current)
                if (made := self._change(changes)) and not self._is_check:
                    current = self._ask("show", self._name)["topology"]
            except NodeError:
                if new:
                    with suppress(NodeError):
                        self._ask("down", self._name)
                raise
        diff = {"before": describe(old), "after": describe(current) + "".join(f"{text}\n" for text in made)}
        return {"changed": bool(new or made), "changes": made, **outcome(current), "diff": diff}

    def _bring_up(self, old: Json | None) -> Json | None:
        """Return the new topology, if one is needed."""
        given = self._given
        if given["map"] is None and given["content"] is None:
            return None
        with map_file(given) as path:
            up = ["up", path, "--seed", given["seed"], *(["-t", given["lifetime"]] if given["lifetime"] else [])]
            if old:
                if describe(draft := self._draft(up)) == describe(old):
                    return None
                if not given["replace"]:
                    raise NodeError(
                        f"topology {self._name} is up with another map or seed: take it down, or replace it"
                    )
                if self._is_check:
                    return draft
                self._ask("down", self._name)
            new: Json = self._ask(*up, "--name", self._name, *(["--dry-run"] if self._is_check else []))["topology"]
        return new

    def _draft(self, up: list[object]) -> Json:
        """A name that is up is refused even in a dry run, so this takes another, and needs room for one more."""
        try:
            draft = self._ask(*up, "--dry-run", "--name", f"check-{secrets.token_hex(4)}")["topology"]
        except NodeError as error:
            if error.code != "limit_exceeded":
                raise
            raise NodeError(f"{self._name} is up, but cannot be compared with the map: {error}", error.code) from None
        return {**draft, "name": self._name}

    def _await_machines(self, topology: Json) -> Json:
        deadline = time.monotonic() + self._given["wait"]
        while self._given["wait"] > 0 and not self._is_check:
            if topology["end"]:
                raise NodeError(f"topology {self._name} has ended meanwhile, as '{topology['end']}': bring it up again")
            if not (absent := [each for each in topology["machines"] if each["state"] not in ("here", "ok")]):
                break
            if time.monotonic() > deadline:
                states = ", ".join(f"{each['name']} is {each['state']}" for each in absent[:10])
                raise NodeError(
                    f"after {self._given['wait']} s, {states}: bring the same map up there, under this name, as the "
                    "same uid, and have the administrator check the fleet's key and its UDP port in the firewall"
                )
            time.sleep(_POLL_SECONDS)
            topology = self._ask("show", self._name)["topology"]
        return topology

    def _change(self, changes: dict[str, list[str]]) -> list[str]:
        def differs(text: str, *flags: str) -> bool:
            verb, *words = changes[text]
            return bool(self._ask(verb, self._name, *flags, *words)["changes"])

        needed = [text for text in changes if differs(text, "--dry-run")]
        return needed if self._is_check or not needed else [text for text in changes if differs(text)]

    def _show(self) -> Json | None:
        try:
            return dict(self._ask("show", self._name)["topology"])
        except NodeError as error:
            if error.code != "topology_not_found":
                raise
            return None

    def _ask(self, *words: object) -> Json:
        return netconfig(self._program, "topology", *words, seconds=MAP_SECONDS)


@contextmanager
def map_file(given: Json) -> Iterator[str]:
    """The backend keeps what it needs of the files, so they can go after `up`."""
    if given["content"] is None:
        yield os.path.abspath(given["map"])
        return
    with tempfile.TemporaryDirectory() as directory:
        for name, encoded in (given["files"] or {}).items():
            if not (path := Path(os.path.normpath(Path(directory, name)))).parent.is_relative_to(directory):
                raise NodeError(f"{name} in files is not below the map: give a path without .. or a leading /")
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                path.write_bytes(base64.b64decode(encoded, validate=True))
            except (TypeError, ValueError):
                raise NodeError(f"{name} in files is not base64: pass it through b64encode") from None
        (path := Path(directory, "the map")).write_text(given["content"], encoding="utf-8")
        yield str(path)


def split_change(text: str) -> list[str]:
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise NodeError(f"the change {text!r} cannot be split into words ({error}): mend its quotes") from None
    if not words or words[0].lower() not in _VERBS:
        raise NodeError(f"{text!r} is no change: start it with one of {', '.join(_VERBS)}")
    return words


def describe(topology: Json | None) -> str:
    return "topology {name}\nmap {plan_sha256}\nseed {seed}\n".format_map(topology) if topology else ""


def outcome(topology: Json | None) -> Json:
    if topology is None:
        return {}
    result: Json = {"topology": {key: value for key, value in topology.items() if key not in _BULK}}
    if "nodes" in topology:
        here = {None, *(each["name"] for each in topology["machines"] if each["state"] == "here")}
        result["hosts"] = [node["name"] for node in topology["nodes"] if node["host"] and node["machine"] in here]
    return result


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "name": {"type": "str", "required": True},
            "state": {"choices": ["present", "absent"], "default": "present"},
            "map": {"type": "path"},
            # They are no secrets, but would fill the node's log.
            "content": {"type": "str", "no_log": True},
            "files": {"type": "dict", "no_log": True},
            "seed": {"type": "int", "default": 1},
            "lifetime": {"type": "str"},
            "replace": {"type": "bool", "default": False},
            "changes": {"type": "list", "elements": "str", "default": []},
            "wait": {"type": "int", "default": 30},
        },
        mutually_exclusive=[("map", "content"), ("map", "files")],
        supports_check_mode=True,
    )
    try:
        topology = Topology(module)
        result = topology.make_present() if module.params["state"] == "present" else topology.make_absent()
    except NodeError as error:
        module.fail_json(msg=str(error), code=error.code)
    except OSError as error:
        module.fail_json(msg=f"cannot write the map's files: {error}")
    module.exit_json(**result)


if __name__ == "__main__":
    main()
