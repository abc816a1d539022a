"""The user's own files that a link or a topology was made from, which its report names."""

import os
import re
from collections.abc import Mapping

from netconfig.shared import records
from netconfig.shared.operations import MAX_SOURCE_PATH_CHARACTERS, MAX_SOURCES
from netconfigd.errors import RequestError


def check_sources(sources: object) -> None:
    """Refuse what is not a few paths, each with its SHA-256."""
    if not isinstance(sources, dict) or len(sources) > MAX_SOURCES:
        raise RequestError("bad_request", f"sources must map at most {MAX_SOURCES} paths to their hashes")
    for path, sha256 in sources.items():
        is_path = len(path) <= MAX_SOURCE_PATH_CHARACTERS and path.isprintable()
        if not (is_path and isinstance(sha256, str) and re.fullmatch("[0-9a-f]{64}", sha256)):
            message = f"a source is a plain path of at most {MAX_SOURCE_PATH_CHARACTERS} characters, with a SHA-256"
            raise RequestError("bad_request", message)


def with_sources(known: list[list[str]], sources: Mapping[str, str]) -> list[list[str]]:
    """Add to pairs of a path and a hash. Only the latest are kept."""
    added = [list(pair) for pair in sources.items()]
    return [*(pair for pair in known if pair not in added), *added][-MAX_SOURCES:]


def describe_sources(known: list[list[str]]) -> list[records.SourceFile]:
    return [records.SourceFile(name=os.path.basename(path), path=path, sha256=sha256) for path, sha256 in known]
