"""Runs programs on the node."""

from __future__ import annotations

import json
import os
import subprocess
from typing import Any

# Longer than the command's own patience.
_SECONDS = 150
# For work that grows with a map.
MAP_SECONDS = 1800


class NodeError(Exception):
    """The message is for whoever runs the playbook or the installer. `code` is netconfig's, if it gave one."""

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code


def attempt(
    *command: object, environment: dict[str, str] | None = None, seconds: int = _SECONDS
) -> subprocess.CompletedProcess[str]:
    words = [str(word) for word in command]
    try:
        return subprocess.run(
            words, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=seconds, env=environment
        )
    except OSError as error:
        raise NodeError(f"cannot run {words[0]}: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise NodeError(f"{' '.join(words)} did not end in {seconds} s") from None


def run(*command: object, seconds: int = _SECONDS) -> str:
    result = attempt(*command, seconds=seconds)
    if result.returncode != 0:
        raise NodeError(f"{' '.join(result.args)} failed: {(result.stderr or result.stdout).strip()[-1500:]}")
    return result.stdout


def netconfig(program: object, *words: object, seconds: int = _SECONDS) -> dict[str, Any]:
    # Under sudo, the command would act for whoever logged in.
    environment = {name: value for name, value in os.environ.items() if name != "SUDO_UID"}
    result = attempt(program, "--json", *words, environment=environment, seconds=seconds)
    try:
        reply: dict[str, Any] = json.loads(result.stdout)
    except ValueError:
        raise NodeError(f"netconfig failed: {result.stderr.strip()[-1500:]}") from None
    if "error" in reply:
        raise NodeError(reply["error"]["message"], reply["error"]["code"])
    return reply


def find_netconfig(module: Any) -> str:
    if not (program := module.get_bin_path("netconfig", opt_dirs=["/usr/local/bin"])):
        raise NodeError("netconfig is not installed on this node: ask its administrator")
    return str(program)
