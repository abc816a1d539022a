"""Reads and writes what a path holds. That is an *entry*: a `file`, a `link`, a `DIRECTORY`, or None."""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

Entry = dict[str, Any]

# A directory that is replaced is only set aside, so that writing this entry can bring it back.
DIRECTORY: Entry = {"directory": True}


def file(text: str, mode: int = 0o644) -> Entry:
    return {"text": text, "mode": mode}


def link(target: Path) -> Entry:
    return {"target": str(target)}


def read(path: Path) -> Entry | None:
    if path.is_symlink():
        return link(Path(os.readlink(path)))
    if path.is_dir():
        return DIRECTORY
    if not path.exists():
        return None
    return file(path.read_bytes().decode(errors="surrogateescape"), stat.S_IMODE(path.stat().st_mode))


def write(path: Path, entry: Entry | None) -> None:
    """Replace it whole, and durably."""
    if entry == DIRECTORY:
        if _aside(path).exists():
            path.unlink(missing_ok=True)
            _aside(path).rename(path)
        return
    if path.is_dir() and not path.is_symlink():
        path.rename(_aside(path))
    if entry is None:
        path.unlink(missing_ok=True)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.new")
    draft.unlink(missing_ok=True)
    if "target" in entry:
        draft.symlink_to(entry["target"])
    else:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, entry["mode"]), "wb") as opened:
            opened.write(entry["text"].encode(errors="surrogateescape"))
        sync(draft)
    draft.replace(path)
    sync(path.parent)


def discard_replaced(paths: Iterable[Path]) -> None:
    """Delete the directories that stood at these paths, once there is no going back to them."""
    for path in paths:
        shutil.rmtree(_aside(path), ignore_errors=True)


def missing_parents(paths: Iterable[Path]) -> list[str]:
    return sorted({str(parent) for path in paths for parent in path.parents if not parent.exists()})


def remove_if_empty(directories: Iterable[str | Path]) -> None:
    for directory in sorted(map(str, directories), reverse=True):
        with suppress(OSError):
            os.rmdir(directory)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _aside(path: Path) -> Path:
    return path.with_name(f".{path.name}.replaced")
