"""Which sliver has which directory: vsys's own `vsys.conf`, and an ACL like those of its backends."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from netconfig.shared.errors import quote
from netconfig.shared.text import parse_file

MAX_DIRECTORIES = 4096

_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.@-]{0,63}")
_DEFAULTS = {"conf": "vsys.conf", "acl": "vsys.acl"}


@dataclass(frozen=True)
class VsysSettings:
    conf: Path
    acl: Path
    # A file that the policy names must exist. The default ones need not.
    is_required: bool = False


def parse_settings(table: object, config_dir: Path) -> VsysSettings:
    """Read the policy's [vsys] table."""
    if not isinstance(table, Mapping):
        raise ValueError("vsys must be a table: write [vsys], and conf and acl below it")
    for key, value in table.items():
        if key not in _DEFAULTS:
            raise ValueError(f"unknown setting {quote(key)} in [vsys]: the settings are conf, acl")
        if not isinstance(value, str) or not value or not value.isprintable():
            raise ValueError(f'[vsys] {key} must be a path in quotes, such as "/etc/{_DEFAULTS[key]}"')
    paths = _DEFAULTS | dict(table)
    return VsysSettings(config_dir / paths["conf"], config_dir / paths["acl"], is_required=bool(table))


def load_directories(settings: VsysSettings) -> dict[str, str]:
    """Return the sliver of each directory that is to be served. Raise ValueError if either file is bad."""
    listed, allowed = _read_both(settings)
    return {directory: sliver for directory, sliver in listed.items() if sliver in allowed}


def conf_notes(settings: VsysSettings) -> list[str]:
    """Tell of names in the ACL that get nothing."""
    listed, allowed = _read_both(settings)
    unlisted = sorted(allowed - set(listed.values()))
    notes = [f"{name} is in {settings.acl} but has no directory: spell it as {settings.conf} does" for name in unlisted]
    return notes + [f"root is in {settings.acl}, but is never served through a directory"] * ("root" in allowed)


def _read_both(settings: VsysSettings) -> tuple[dict[str, str], set[str]]:
    if not settings.is_required and not settings.conf.exists():
        return {}, set()
    listed = parse_file(settings.conf, parse_conf)
    # As in vsys, without an ACL nobody is served.
    return listed, set(parse_file(settings.acl, parse_acl) if settings.is_required or settings.acl.exists() else [])


def parse_conf(text: str) -> dict[str, str]:
    directories: dict[str, str] = {}
    for where, words in _lines(text):
        if len(words) != 2:
            raise ValueError(f"{where}: write a directory and a sliver, such as /vservers/alice/vsys alice")
        path, sliver = PurePosixPath(words[0]), check_name(words[1], where)
        if path.root != "/" or ".." in path.parts or not words[0].isprintable():
            raise ValueError(f"{where}: {quote(words[0])} must be a path from /, without '..'")
        if directories.setdefault(str(path), sliver) != sliver:
            raise ValueError(f"{where}: {quote(words[0])} is already {directories[str(path)]}'s: give each its own")
        if len(directories) > MAX_DIRECTORIES:
            raise ValueError(f"{where}: the limit is {MAX_DIRECTORIES} directories")
    return directories


def parse_acl(text: str) -> list[str]:
    return list(dict.fromkeys(check_name(" ".join(words), where) for where, words in _lines(text)))


def check_name(name: str, where: str) -> str:
    if not _NAME.fullmatch(name):
        raise ValueError(f"{where}: {quote(name)} is not a sliver's name: write one, of up to 64 letters, digits, _.@-")
    return name


def _lines(text: str) -> Iterator[tuple[str, list[str]]]:
    for number, line in enumerate(text.split("\n"), 1):
        if (words := line.split()) and not words[0].startswith("#"):
            yield f"line {number}", words
