"""Parses TOML within bounded time. It stands apart from `text`, as the everyday command needs no TOML parser."""

import re
import sys
from typing import Any

from netconfig.shared.text import without_bom

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

MAX_KEY_PARTS = 32

_PART = r"""(?:[\w-]+|"(?:[^"\\\n]|\\.)*"|'[^'\n]*')"""
# Comments and strings are taken whole, as the parser takes them, so that the dots inside do not count. An unclosed
# one takes all that it can, which keeps the scan linear.
_TOKEN = re.compile(
    "|".join(
        (
            r"#[^\n]*",
            r'"{3}(?:[^"\\]|\\[\s\S]|"(?!""))*"{0,5}',
            r"'{3}(?:[^']|'(?!''))*'{0,5}",
            rf"(?P<key>{_PART}(?:[ \t]*\.[ \t]*{_PART})*)",
            r"""["'][^\n]*""",
        )
    )
)


def parse_toml(text: str) -> dict[str, Any]:
    """Return the top table. Raise ValueError, with the line where there is one, if the text is not TOML."""
    _check_keys(text)
    try:
        table: dict[str, Any] = tomllib.loads(without_bom(text))
    except RecursionError:
        raise ValueError("values are nested too deeply") from None
    except ValueError as error:
        if "\u00a0" in text:
            raise ValueError(f"{error}; the file has a no-break space, which must be a plain one") from None
        raise
    return table


def _check_keys(text: str) -> None:
    """Refuse a key with many dotted parts, since the parser's time grows with their square."""
    for token in _TOKEN.finditer(text):
        if token["key"] and len(re.findall(_PART, token["key"])) > MAX_KEY_PARTS:
            line = text.count("\n", 0, token.start()) + 1
            raise ValueError(f"a key has more than {MAX_KEY_PARTS} dotted parts (at line {line})")
