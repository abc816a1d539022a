"""A sweep's file, and the trials that it asks for."""

import hashlib
import itertools
import json
import math
import os
import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any

from netconfig.api.user_files import file_sha256
from netconfig.shared.errors import InvalidInputError, quote
from netconfig.shared.text import parse_file
from netconfig.shared.toml_text import parse_toml
from netconfig.shared.units import MILLISECOND, parse_duration

MAX_TRIALS = 100_000
MAX_RETRIES = 100
MAX_VALUE_CHARACTERS = 1000
NAME = r"[A-Za-z_][A-Za-z0-9_.-]{0,63}"
# The tables' own columns.
RESERVED = (
    *("trial", "repeat", "seed", "status", "attempts", "exit_status", "matched", "problem", "started", "node"),
    *("n", "failed", "degraded", "missing"),
)

_KEYS = ("link", "command", "server", "to", "tolerance", "repeat", "seed", "retries", "timeout", "vary")
_DEFAULT_RETRIES = 3
_DEFAULT_TIMEOUT = "1h"
_MAX_SEED = 2**32 - 1
# Other braces stay as they are, as in JSON or in a shell's ${HOME}.
_PLACEHOLDER = re.compile(rf"\{{(\{{{NAME}\}})\}}|(?<!\$)\{{({NAME})\}}")
_SHELL_OPERATORS = {"|", "||", "&", "&&", ";", ">", ">>", "<", "2>&1"}


@dataclass(frozen=True)
class Trial:
    """One repetition of one setting. Its `id` follows from all that it runs, so a changed trial is a new one."""

    id: str
    setting: dict[str, str]
    repeat: int
    seed: int
    link: list[str]
    command: list[str]
    server: list[str] | None
    to: str
    tolerance: str | None

    def __str__(self) -> str:
        return " ".join([*(f"{name}={value}" for name, value in self.setting.items()), f"#{self.repeat}"])


@dataclass(frozen=True)
class Design:
    """`trials` are in the order of the grid. Commands and files are found from `directory`."""

    directory: str
    varied: dict[str, list[str]]
    trials: list[Trial]
    retries: int
    timeout_seconds: float

    def in_running_order(self) -> list[Trial]:
        """Shuffle each repetition, so that a drift of the machine favours no setting. The ids depend on the seed."""
        return sorted(self.trials, key=lambda trial: (trial.repeat, trial.id))


def read_design(path: str) -> Design:
    try:
        return parse_file(Path(path), lambda text: _design(parse_toml(text), os.path.dirname(os.path.abspath(path))))
    except ValueError as error:
        raise InvalidInputError("bad_file", str(error)) from None


def _design(table: dict[str, Any], directory: str) -> Design:
    for key in table.keys() - _KEYS:
        close = get_close_matches(key[:64].lower(), _KEYS, n=1)
        raise ValueError(f"unknown key {quote(key)}: " + (f"write {close[0]}" if close else "put it below [vary]"))
    varied = _varied(table.get("vary", {}))
    for key in ("link", "command"):
        if key not in table:
            remedy = "move it above [vary]" if key in varied else "see 'netconfig sweep --help' for an example"
            raise ValueError(f"it has no {key}: {remedy}")
    repeats = _whole(table, "repeat", 1, 1, MAX_TRIALS)
    if (count := repeats * math.prod(map(len, varied.values()))) > MAX_TRIALS:
        raise ValueError(f"it asks for {count} trials, and the limit is {MAX_TRIALS}: vary or repeat less")
    templates: dict[str, list[str]] = {
        key: _words(key, table[key]) for key in ("link", "command", "server") if key in table
    }
    templates |= {key: [_text(key, table[key])] for key in ("to", "tolerance") if key in table}
    _check_placeholders(templates, varied)
    try:
        timeout = parse_duration(_text("timeout", table.get("timeout", _DEFAULT_TIMEOUT)), least_unit=MILLISECOND)
    except ValueError as problem:
        raise ValueError(f"timeout {problem}") from None
    seed = _whole(table, "seed", 1, 0, _MAX_SEED)
    hash_of = cache(lambda word: file_sha256(os.path.join(directory, word)))
    trials = [
        _trial(templates, dict(zip(varied, values, strict=True)), repeat, seed, hash_of)
        for values in itertools.product(*varied.values())
        for repeat in range(1, repeats + 1)
    ]
    if len({trial.id for trial in trials}) < len(trials):
        raise ValueError("two settings come to the same words: set their values apart")
    return Design(directory, varied, trials, _whole(table, "retries", _DEFAULT_RETRIES, 0, MAX_RETRIES), timeout)


def _trial(
    templates: Mapping[str, list[str]],
    setting: dict[str, str],
    repeat: int,
    sweep_seed: int,
    hash_of: Callable[[str], str | None],
) -> Trial:
    # It does not depend on the setting, so that those which are compared meet the same losses.
    seed = int(_digest([sweep_seed, repeat])[:8], 16)
    values = {"repeat": str(repeat), "seed": str(seed), **setting}
    filled = {
        key: [_PLACEHOLDER.sub(lambda found: found[1] or values[found[2]], word) for word in words]
        for key, words in templates.items()
    }
    trial_id = _digest([filled, repeat, seed, list(map(hash_of, filled["link"]))])[:16]
    to, tolerance = filled.get("to", ["any"])[0], next(iter(filled.get("tolerance", [])), None)
    return Trial(
        trial_id, setting, repeat, seed, filled["link"], filled["command"], filled.get("server"), to, tolerance
    )


def _varied(table: object) -> dict[str, list[str]]:
    if not isinstance(table, dict):
        raise ValueError('vary must be a table, such as [vary] and then cc = ["cubic", "bbr"]')
    varied = {}
    for name, given in table.items():
        if name in ("repeat", "retries", "timeout") and not isinstance(given, list):
            raise ValueError(f"{name} stands below [vary], and so would be varied: move it above that line")
        if not re.fullmatch(NAME, name) or name in RESERVED:
            raise ValueError(
                f"{quote(name)} cannot be varied: name it with letters, digits and _, unlike a table's column"
            )
        values = varied[name] = [_text(name, each) for each in (given if isinstance(given, list) else [given])]
        if not values or len(set(values)) < len(values):
            raise ValueError(f"{name} must list one value or more, each once")
    return varied


def _check_placeholders(templates: Mapping[str, list[str]], varied: Mapping[str, list[str]]) -> None:
    used = {name for words in templates.values() for word in words for _, name in _PLACEHOLDER.findall(word) if name}
    for name in sorted(used - {*varied, "repeat", "seed"}):
        raise ValueError(
            f"{{{name}}} is not below [vary]: add it there, or write {{{{{name}}}}} for the braces themselves"
        )
    for name in sorted(varied.keys() - used):
        remedy = "move it above [vary]" if name in _KEYS else f"write {{{name}}} in link, command or server"
        raise ValueError(f"{name} is varied, but nothing uses it: {remedy}")


def _words(key: str, given: object) -> list[str]:
    """Split a text before any value is put in, so that a value never becomes more than part of one word."""
    if isinstance(given, str):
        try:
            words = shlex.split(given)
        except ValueError as error:
            raise ValueError(f"{key} cannot be split into words ({error}): mend its quotes") from None
        for operator in _SHELL_OPERATORS.intersection(words):
            raise ValueError(f"{key} is run with no shell, so {operator} means nothing: put it in a script")
    else:
        words = (
            [each if isinstance(each, str) else _text(key, each) for each in given] if isinstance(given, list) else []
        )
    if not words or any("\0" in word for word in words):
        raise ValueError(f"{key} must be a text, or a list of words")
    return words


def _text(name: str, value: object) -> str:
    if not isinstance(value, str | int | float):
        raise ValueError(f"a value of {name} is neither a text nor a number: put it in quotes")
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if len(text) > MAX_VALUE_CHARACTERS or not text.isprintable():
        raise ValueError(f"a value of {name} must be plain text of at most {MAX_VALUE_CHARACTERS} characters")
    return text


def _whole(table: Mapping[str, object], key: str, default: int, least: int, most: int) -> int:
    value = table.get(key, default)
    if type(value) is not int or not least <= value <= most:
        raise ValueError(f"{key} must be a whole number from {least} to {most}, without quotes")
    return value


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
