"""Reads TOML as people save it, with a byte-order mark or CRLF line ends."""

import sys
from typing import Any

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


def parse_toml(text: str) -> dict[str, Any]:
    """Raise ValueError, naming the line where there is one, if the text is not TOML."""
    try:
        table: dict[str, Any] = tomllib.loads(text.removeprefix("\ufeff"))
    except RecursionError:
        raise ValueError("values are nested too deeply") from None
    return table
