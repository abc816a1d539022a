"""Writes the little of TOML that our files need. ansible-core has no writer that a collection may rely on."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

HEADER = "# Managed by Ansible. Changes here are overwritten.\n"


def to_toml(table: Mapping[str, Any]) -> str:
    return HEADER + _table(table, [])


def _table(table: Mapping[str, Any], path: list[str]) -> str:
    given = {_key(key): value for key, value in table.items() if value is not None}
    inner = {key: value for key, value in given.items() if isinstance(value, Mapping)}
    lines = "".join(f"{key} = {_value(value)}\n" for key, value in given.items() if key not in inner)
    heading = f"\n[{'.'.join(path)}]\n" if path and lines else ""
    return heading + lines + "".join(_table(value, [*path, key]) for key, value in inner.items())


def _key(key: object) -> str:
    return str(key) if re.fullmatch("[A-Za-z0-9_-]+", str(key)) else _value(str(key))


def _value(value: object) -> str:
    # JSON's strings, numbers, booleans and arrays are also TOML's.
    return json.dumps(value, ensure_ascii=False)
