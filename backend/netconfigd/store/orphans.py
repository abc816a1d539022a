"""Files of the state directory that its database does not account for. They are set aside, and never deleted."""

import logging
import time
from pathlib import Path

DIRECTORY = "orphans"

log = logging.getLogger(__name__)


def set_aside(state_dir: Path, paths: list[Path], reason: str) -> Path | None:
    """Move those that exist to a new directory, in this order, and return that."""
    paths = [path for path in paths if path.exists()]
    if not paths:
        return None
    directory = state_dir / DIRECTORY / moment_name(time.time_ns() // 1_000_000)
    for path in paths:
        target = directory / path.relative_to(state_dir)
        target.parent.mkdir(parents=True, exist_ok=True)
        path.rename(target)
        log.warning("%s %s, and is set aside as %s", path, reason, target)
    return directory


def find(state_dir: Path, path: Path) -> list[Path]:
    """Return the files that were set aside from this path."""
    return sorted(state_dir.glob(f"{DIRECTORY}/*/{path.relative_to(state_dir)}"))


def moment_name(time_ms: int) -> str:
    """Such names sort by time."""
    return f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime(time_ms // 1000))}.{time_ms % 1000:03}Z"
