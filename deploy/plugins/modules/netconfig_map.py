from __future__ import annotations

import base64
import json
import os
import re
import shlex
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.command import MAP_SECONDS, NodeError, run

DOCUMENTATION = """
module: netconfig_map
short_description: Convert a map, spread it over machines, and pack it with its files
description:
  - Run it on the controller, whose netconfig has the extra C(tools). It needs no backend, and changes nothing.
  - Give RV(content) and RV(files) to M(netconfig.emulator.netconfig_topology).
author: The netconfig project
options:
  src: {type: path, required: true, description: "The map, in any format. Other paths are from its directory."}
  machines: {type: list, elements: str, default: [], description: Those over which it is spread.}
  options: {type: str, default: "", description: "Flags of C(topology convert), such as V(--bw 1Gbit/s --hosts 2)."}
  files: {type: list, elements: path, default: [], description: "More to pack, such as those that a profile cites."}
  program: {type: path, default: netconfig, description: The command.}
"""

EXAMPLES = """
- name: Spread the map over the play's nodes
  netconfig.emulator.netconfig_map:
    src: /home/alice/Geant2012.gml
    machines: "{{ ansible_play_hosts_all }}"
  delegate_to: localhost
  run_once: true
  register: assigned
"""

RETURN = """
content: {description: The map as TOML., type: str, returned: success}
files: {description: "The files that its links name, in base64, by their paths from it.", type: dict, returned: success}
machines: {description: Those that have a node of the map., type: list, returned: success}
notes: {description: "What was assumed, and how the hosts are spread.", type: list, returned: success}
"""

# They travel as a module's arguments.
_MOST_BYTES = 32 << 20
_STRING = r'("(?:[^"\\]|\\.)*")'


class Packer:
    def __init__(self) -> None:
        self.files: dict[str, str] = {}
        self.left: set[str] = set()
        self._room = _MOST_BYTES

    def add(self, path: str) -> str:
        """Return what the map is to call it. Files keep their places, so that one can cite another."""
        packed = f"./files{path}"
        if packed not in self.files:
            if (size := os.path.getsize(path)) > self._room:
                self.left.add(path)
                return path
            self._room -= size
            self.files[packed] = base64.b64encode(Path(path).read_bytes()).decode()
        return packed

    def relink(self, found: re.Match[str]) -> str:
        if "/" not in found[2]:
            return found[0]
        words = [self.add(word) if os.path.isabs(word) else word for word in shlex.split(json.loads(found[2]))]
        return f"{found[1]} = {json.dumps(shlex.join(words), ensure_ascii=False)}"


def pack(module: AnsibleModule) -> dict[str, Any]:
    given, packer = module.params, Packer()
    if not (program := module.get_bin_path(given["program"])):
        raise NodeError(f"there is no {given['program']} here: install netconfig-emulator[tools], or name the program")
    try:
        flags = shlex.split(given["options"])
    except ValueError as error:
        raise NodeError(f"the options cannot be split into words ({error}): mend their quotes") from None
    flags += ["--machines", ",".join(given["machines"])] if given["machines"] else []
    program, source = os.path.abspath(program), os.path.abspath(given["src"])
    os.chdir(os.path.dirname(source))
    # On standard output, files have absolute paths, and the notes are the comments.
    lines = run(program, "topology", "convert", source, *flags, seconds=MAP_SECONDS).splitlines(keepends=True)
    text = "".join(line for line in lines if not line.startswith("#"))
    content = re.sub(rf"\b(link|access) = {_STRING}", packer.relink, text)
    for path in given["files"]:
        packer.add(os.path.abspath(path))
    for path in sorted(packer.left):
        module.warn(f"{path} is past the {_MOST_BYTES >> 20} MiB that are packed: every machine needs it at that path")
    return {
        "content": content,
        "files": packer.files,
        "machines": sorted(map(json.loads, set(re.findall(rf"\bmachine = {_STRING}", text)))),
        "notes": [line[1:].strip() for line in lines if line.startswith("#")],
    }


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "src": {"type": "path", "required": True},
            "machines": {"type": "list", "elements": "str", "default": []},
            "options": {"type": "str", "default": ""},
            "files": {"type": "list", "elements": "path", "default": []},
            "program": {"type": "path", "default": "netconfig"},
        },
        supports_check_mode=True,
    )
    try:
        result = pack(module)
    except (NodeError, OSError) as error:
        module.fail_json(msg=str(error))
    module.exit_json(changed=False, **result)


if __name__ == "__main__":
    main()
