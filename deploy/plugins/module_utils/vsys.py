"""Our backends in a vsys daemon's directory. `netconfig-vsys` writes them, since their order matters."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

from . import entries
from .command import run
from .layout import Layout

_BACKENDS = ("ipfw-be", "fd_netconfig")


def is_in_place(wanted: dict[str, Any] | None) -> bool:
    """`wanted` has `directory` and `slices`."""
    if wanted is None:
        return True
    programs = [Path(wanted["directory"], name) for name in _BACKENDS]
    acls = [entries.read(program.with_name(f"{program.name}.acl")) or {} for program in programs]
    return all(map(Path.exists, programs)) and all(acl.get("text") == _acl(wanted) for acl in acls)


def change(node: Layout, old: dict[str, Any] | None, new: dict[str, Any] | None) -> None:
    program = node.current / "bin/netconfig-vsys"
    if old and Path(old["directory"]).is_dir() and (not new or new["directory"] != old["directory"]):
        run(program, "uninstall", old["directory"])
    if new and not is_in_place(new):
        with tempfile.NamedTemporaryFile("w", dir=node.home) as acl:
            print(_acl(new), end="", file=acl, flush=True)
            run(program, "install", "--acl", acl.name, new["directory"])


def _acl(wanted: dict[str, Any]) -> str:
    return "".join(f"{name}\n" for name in dict.fromkeys(wanted["slices"]))
