"""A report as a file that holds all of its link: adding the recordings of its traces, and reading it back."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from netconfig.api.backend import Backend
from netconfig.api.user_files import UserFiles, file_sha256
from netconfig.shared.errors import InvalidInputError, NetconfigError, quote
from netconfig.shared.operations import MAX_SOURCES
from netconfig.shared.records import REPORT_FORMAT, REPORT_VERSION, Change, Report
from netconfig.shared.text import decode

if TYPE_CHECKING:
    from netconfig.api.transfer import ReadPart

# Of all of a report's recordings, before they are compressed. The default quota lets no link play more at once.
MAX_RECORDINGS_BYTES = 64 * 1024 * 1024
MAX_REPORT_BYTES = 128 * 1024 * 1024

# A run with a server has hosts of its own, which take only these from the node.
_INHERITED_SETTINGS = ("tcp_congestion_control", "tcp_rmem", "tcp_wmem")


class PastRun(NamedTuple):
    """What it takes to repeat the run of a report. `notes` say what will differ."""

    path: str
    report: Report
    words: list[str]
    files: UserFiles
    notes: list[str]

    @property
    def tolerance(self) -> str | None:
        return f"{self.report.link.tolerance_ns}ns" if self.report.link.tolerance_ns else None

    def check_same(self, preview: Change) -> None:
        """Refuse to go on if the node has made another link of it, as it does of a table that was altered."""
        for direction, pipe in self.report.link.pipes.items():
            if (options := preview.links[0].pipes[direction].options) != pipe.options:
                raise _refusal(
                    self.path, f"its {direction.upper()} would now be '{options}': give it as it was written"
                )


def with_recordings(report: Report, backend: Backend, local: Mapping[str, tuple[int, ReadPart]]) -> Report:
    """Add the recordings, from the user's own files or else from the node. One that is too large or gone stays None."""
    if not report.contents or not report.contents.recordings:
        return report
    import base64
    import zlib

    from netconfig.api.transfer import download

    recordings: dict[str, str | None] = {}
    room = MAX_RECORDINGS_BYTES
    for sha256 in report.contents.recordings:
        content = b""
        with suppress(NetconfigError, OSError):
            if sha256 not in local:
                content = b"".join(download(backend, sha256, room))
            elif (size := local[sha256][0]) <= room:
                content = local[sha256][1](0, size)
        recordings[sha256] = base64.b64encode(zlib.compress(content)).decode() if content else None
        room -= len(content)
    return report.replace(contents=report.contents.replace(recordings=recordings))


def read_past_run(path: str) -> PastRun:
    try:
        report = Report.from_dict(_read_document(path))
        if report.link.type != "client":
            raise _refusal(path, f"it is of a {report.link.type} link, and a run is a client: use 'netconfig export'")
        pipes = report.link.pipes.items()
        words = [word for direction, pipe in pipes for word in (direction.upper(), *pipe.options.split())]
        if not all(isinstance(word, str) for word in (*(report.command or ()), report.server or "")):
            raise ValueError
        return PastRun(path, report, words, _files_of(path, report, words), _notes_on(report))
    except (AttributeError, LookupError, TypeError, ValueError):
        raise _refusal(
            path, "it lacks parts of a report, or they have been altered: give it as it was written"
        ) from None


def _read_document(path: str) -> dict[str, object]:
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_REPORT_BYTES + 1)
    except OSError as error:
        raise _refusal(path, f"it cannot be read ({error.strerror}): check its path") from None
    if len(content) > MAX_REPORT_BYTES:
        raise _refusal(path, f"it is larger than the limit of {MAX_REPORT_BYTES} bytes: name a report")
    try:
        document = json.loads(decode(content))
    except (ValueError, RecursionError) as error:
        problem = f"it is not JSON ({error})" if isinstance(error, ValueError) else "it is not a report"
        raise _refusal(path, f"{problem}: name a file from 'run --report' or 'report --json'") from None
    if not isinstance(document, dict) or document.get("format") != REPORT_FORMAT:
        raise _refusal(path, "it is not the report of a link: name a file from 'run --report' or 'report --json'")
    if document.get("version") != REPORT_VERSION:
        raise _refusal(path, f"it is not of version {REPORT_VERSION}: use the release of netconfig that wrote it")
    return document


def _files_of(path: str, report: Report, words: list[str]) -> UserFiles:
    files = UserFiles([])
    files.sources = {each.path: each.sha256 for each in report.files[: MAX_SOURCES - 1]}
    files.note_source(path)
    if report.contents is None:
        if report.tables:
            problem = "it is from a release whose reports held only the hashes of tables and traces"
            raise _refusal(path, f"{problem}: give its link with those files: {' '.join(words)}")
        return files
    files.tables = dict(report.contents.tables)
    for sha256, text in report.contents.recordings.items():
        files.recordings[sha256] = _unpack(path, sha256, text) if text else _find_original(path, report, sha256)
    return files


def _unpack(path: str, sha256: str, text: str) -> tuple[int, ReadPart]:
    import base64
    import hashlib
    import zlib

    content = b""
    with suppress(zlib.error, ValueError):
        content = zlib.decompressobj().decompress(base64.b64decode(text), MAX_RECORDINGS_BYTES)
    if hashlib.sha256(content).hexdigest() != sha256:
        raise _refusal(path, "one of its traces is damaged: get the report again")
    return len(content), lambda offset, count: content[offset : offset + count]


def _find_original(path: str, report: Report, sha256: str) -> tuple[int, ReadPart]:
    """Read a recording that the report lacks from a file that it names, if that lies beside it."""
    from netconfig.tools.traces.reading import read_trace

    for source in report.files:
        beside = os.path.join(os.path.dirname(path), os.path.basename(source.name))
        with suppress(InvalidInputError):
            if file_sha256(beside) == source.sha256 and (found := read_trace(beside).recordings.get(sha256)):
                return found.size, found.read
    names = ", ".join(quote(each.name) for each in report.files) or "its trace's file"
    raise _refusal(path, f"it lacks a trace, which was too large or had left the node: put beside it {names}")


def _notes_on(report: Report) -> list[str]:
    notes = []
    if any(each.action == "changed" for each in report.changes):
        notes.append("the report's link was changed while it was in use, and those changes are not repeated")
    if report.link.fidelity != "ok":
        notes.append("the report's own run was degraded")
    if report.kernel != os.uname().release:
        notes.append(f"the report is from Linux {quote(report.kernel)}, and this is {os.uname().release}")
    from netconfig.shared.sockets import tcp_settings

    now, then = tcp_settings(), report.tcp.sysctls if report.tcp else {}
    notes += (
        f"{name} was {quote(value)} in the report, and is {quote(now[name])} here"
        for name, value in then.items()
        if now.get(name, value) != value and (report.server is None or name.endswith(_INHERITED_SETTINGS))
    )
    return notes


def _refusal(path: str, problem: str) -> InvalidInputError:
    return InvalidInputError("bad_file", f"report {quote(path)}: {problem}")
