"""Turns a search into SQL. A row fits if it has every word, in any order."""

import json
from collections.abc import Sequence

from netconfigd.model import SearchWord


def search_test(words: Sequence[SearchWord], text: str, uid_columns: Sequence[str]) -> tuple[str, dict[str, str]]:
    """Return a condition with its named values. `text` is the SQL of a row's text."""
    tests = []
    values = {}
    for place, word in enumerate(words):
        values[f"word{place}"] = word.text
        values[f"uids{place}"] = json.dumps(word.uids)
        uids = f"(SELECT value FROM json_each(:uids{place}))"
        ways = [f"CAST({column} AS TEXT) IN {uids}" for column in uid_columns]
        if word.is_number:
            # Port 80 is not port 8080, and a uid is not the middle of a seed.
            ways.append(f"' ' || {text} || ' ' GLOB '*[^0-9]' || :word{place} || '[^0-9]*'")
        elif not word.is_user:
            ways.append(f"instr(lower({text}), :word{place})")
        tests.append(f"({' OR '.join(ways)})")
    return " AND ".join(tests) or "1", values
