"""The client side of the engine's control protocol."""

import json
import secrets
import socket
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from io import BufferedReader
from pathlib import Path

from netconfig.shared.links.options import LinkOptions, decode_options
from netconfig.shared.record import Json
from netconfigd.errors import RequestError
from netconfigd.model import Counters, Link
from netconfigd.worker import stepping_aside

PROTOCOL_VERSION = 1
# An engine that takes longer than this is taken to be stuck. Long requests get time in proportion.
REPLY_TIMEOUT_SECONDS = 3
_EXTRA_SECONDS_PER_BYTE = 2e-6
# A trace may have to be read from a cold disk.
_EXTRA_SECONDS_PER_TRACE = 5
_MAX_EXTRA_SECONDS_FOR_TRACES = 60
# On a second connection, the engine works at no higher priority than users' processes.
_ASIDE_TIMEOUT_SECONDS = 30
_RULESET = "slivers"
# The status of a refusal whose command is well formed, but cannot be carried out.
UNAVAILABLE = 69


class _Encoded(str):
    """A field's value that is JSON already."""


@dataclass
class RulesetPart:
    commands: list[str] = field(default_factory=list)
    tables: dict[str, str] = field(default_factory=dict)
    # As JSON. New pipes start from them.
    counters: dict[int, str] = field(default_factory=dict)
    links: list[Link] = field(default_factory=list)


class EngineDownError(RequestError):
    """There is no engine to talk to. Whether it carried out the last request is unknown."""

    _MESSAGE = (
        "the emulation engine is not running, so nothing was changed: {}. "
        "Try again shortly; if this lasts, tell the administrator"
    )

    def __init__(self, reason: str) -> None:
        super().__init__("engine_unavailable", self._MESSAGE.format(reason))
        self.reason = reason


class EngineStartError(EngineDownError):
    """The engine was started, and said why it cannot run. `messages` are what it said before that."""

    _MESSAGE = "the emulation engine cannot start on this node, so nothing was changed: {}. Tell the administrator"

    def __init__(self, reason: str, messages: Sequence[str] = ()) -> None:
        super().__init__(reason)
        self.messages = messages


class Engine:
    """One connection to one engine. It never reconnects by itself, so a restart cannot go unnoticed."""

    def __init__(self, socket_path: Path, recordings_dir: Path, timeout_seconds: int = REPLY_TIMEOUT_SECONDS) -> None:
        self._timeout_seconds = timeout_seconds
        self.recordings_dir = recordings_dir
        self.socket_path = socket_path
        self._connection: tuple[socket.socket, BufferedReader] | None = None
        self._down_reason = "it has not started yet"
        self._cannot_start = False
        # What may keep packets from the classifier, as of the last call for counters.
        self.faults: Json = {}

    @property
    def connected(self) -> bool:
        return self._connection is not None

    def connect(self) -> None:
        channel = socket.socket(socket.AF_UNIX)
        channel.settimeout(REPLY_TIMEOUT_SECONDS)
        try:
            channel.connect(str(self.socket_path))
        except OSError as error:
            channel.close()
            raise EngineDownError(f"nothing answers at {self.socket_path} ({error.strerror or error})") from None
        self._connection = channel, channel.makefile("rb")

    def disconnect(self, reason: str, *, cannot_start: bool = False) -> None:
        """Close the connection, if any. Until the next one, requests fail with this reason."""
        self._down_reason = reason
        self._cannot_start = cannot_start
        if self._connection:
            channel, replies = self._connection
            replies.close()
            channel.close()
            self._connection = None

    def status(self) -> Json:
        return self._call("status")

    def read_options(self, words: Sequence[str], tables: Mapping[str, str]) -> LinkOptions:
        """Tables may take long to read, so other jobs run meanwhile."""
        if not tables:
            return decode_options(self._exchange("link_options", words=words))
        with closing(self.second_connection()) as aside, stepping_aside():
            return decode_options(aside._exchange("link_options", words=words, files=tables))

    def second_connection(self) -> "Engine":
        """For what the engine does outside its lock, and a job outside its turn."""
        if self._connection is None:
            raise self._absence()
        other = Engine(self.socket_path, self.recordings_dir, _ASIDE_TIMEOUT_SECONDS)
        other.connect()
        return other

    def close(self) -> None:
        self.disconnect("its connection was closed")

    def prepare(self, stock: int, pipes: Sequence[str], tables: Mapping[str, str], *, builds: bool) -> None:
        recordings = str(self.recordings_dir) if builds else None
        self._call("prepare", stock=stock, pipes=pipes, files=tables, recordings=recordings)

    def run(
        self,
        commands: Sequence[str],
        tables: Mapping[str, str] | None = None,
        links: Iterable[Link] = (),
        *,
        check: bool = False,
        with_recordings: bool = True,
        stock: "Stock | None" = None,
    ) -> str:
        """Carry out the commands together or not at all, and return what they print. They set `links`."""
        fields = {
            "files": tables or {},
            "links": _judged(links),
            "check": check,
            "stock": stock.id if stock and stock.options else None,
            "recordings": str(self.recordings_dir) if with_recordings else None,
        }
        return str(self._call("run", ruleset=_RULESET, commands=commands, **fields)["output"])

    def show_admin(self, command: str) -> list[str]:
        return str(self._call("run", ruleset="admin", commands=[command], check=True)["output"]).splitlines()

    def run_admin(self, commands: Sequence[str], *, check: bool = False) -> None:
        self._call("run", ruleset="admin", commands=commands, check=check)

    def restore_admin(self, saved_ruleset: str | None, *, check: bool = False) -> None:
        self._call("restore_ruleset", text=saved_ruleset, check=check)

    def entries(self, search: str, offset: int, limit: int) -> Json:
        return self._call("entries", search=search, offset=offset, limit=limit)

    def has_entries(self, *matches: str) -> bool:
        """Say whether each match has an entry of its own. Words that are more or less than a match are refused."""
        reply = self._exchange(
            "run", ruleset="admin", commands=[f"entry delete {each}" for each in matches], check=True
        )
        if not reply["ok"] and reply["error"]["status"] != UNAVAILABLE:
            raise RequestError("bad_entry", f"in the match, {reply['error']['message']}")
        return bool(reply["ok"])

    def replace(self, parts: Iterable[RulesetPart], node_memory: int) -> None:
        """Make the slivers' ruleset what the parts describe. The engine installs one while the next is made."""

        def install(part: RulesetPart, how: str) -> None:
            restore = _Encoded("{" + ",".join(f'"{number}":{text}' for number, text in part.counters.items()) + "}")
            fields = {how: True, "restore": restore, "node_memory": node_memory, "recordings": str(self.recordings_dir)}
            fields |= {"links": _judged(part.links)}
            self._call("run", ruleset=_RULESET, commands=part.commands, files=part.tables, quiet=True, **fields)

        with ThreadPoolExecutor(max_workers=1) as sender:
            last: Future[None] | None = None
            for part in parts:
                if last:
                    last.result()
                last = sender.submit(install, part, "continues" if last else "replace")
            if last:
                last.result()

    def counters(self, pipe_numbers: Sequence[int]) -> dict[int, Counters]:
        reply = self._call("stats", ruleset=_RULESET, pipes=pipe_numbers)
        self.faults = reply["faults"]
        return {int(number): counters for number, counters in reply["pipes"].items()}

    def moved_pipes(self) -> list[int]:
        """Return those whose counters have moved since the last call."""
        return list(self._call("moved", ruleset=_RULESET)["moved"])

    def capture(self, pipe_numbers: Sequence[int], capture_id: int, snap_bytes: int, *, stop: bool) -> dict[int, Json]:
        """What was gathered may be megabytes, so other jobs run meanwhile."""
        with closing(self.second_connection()) as aside, stepping_aside():
            reply = aside._call(
                "capture", ruleset=_RULESET, pipes=pipe_numbers, id=capture_id, snap_bytes=snap_bytes, stop=stop
            )
        return {int(number): gathered for number, gathered in reply["captured"].items()}

    def _absence(self) -> EngineDownError:
        return (EngineStartError if self._cannot_start else EngineDownError)(self._down_reason)

    def _call(self, op: str, **fields: object) -> Json:
        reply = self._exchange(op, **fields)
        if not reply["ok"]:
            raise RequestError("engine_refused", reply["error"]["message"])
        return reply

    def _exchange(self, op: str, **fields: object) -> Json:
        if self._connection is None:
            raise self._absence()
        channel, replies = self._connection
        request = _encode({"version": PROTOCOL_VERSION, "op": op, **fields})
        for_traces = min(request.count(b" trace table:") * _EXTRA_SECONDS_PER_TRACE, _MAX_EXTRA_SECONDS_FOR_TRACES)
        try:
            channel.settimeout(self._timeout_seconds + len(request) * _EXTRA_SECONDS_PER_BYTE + for_traces)
            channel.sendall(request)
            reply: Json = json.loads(replies.readline())
        except (OSError, ValueError) as error:
            self.disconnect("it stopped answering" if isinstance(error, TimeoutError) else "it has stopped")
            raise EngineDownError(self._down_reason) from None
        return reply


class Stock:
    """Pipes that the engine builds for one request, while it serves others. They go when this is closed."""

    def __init__(self, engine: Engine) -> None:
        self.id = secrets.randbits(53)
        self.options: set[str] = set()
        self._engine = engine
        self._aside: Engine | None = None

    def add(self, pipes: Sequence[str], tables: Mapping[str, str], *, builds: bool) -> None:
        """Add the pipes of one link, by their options. Other jobs run meanwhile."""
        self._aside = self._aside or self._engine.second_connection()
        with stepping_aside():
            self._aside.prepare(self.id, pipes, tables, builds=builds)
        self.options.update(pipes)

    def close(self) -> None:
        if self._aside:
            self._aside.close()


def _encode(fields: Json) -> bytes:
    plain = json.dumps({name: value for name, value in fields.items() if not isinstance(value, _Encoded)})
    encoded = (f',"{name}":{value}' for name, value in fields.items() if isinstance(value, _Encoded))
    return "".join((plain[:-1], *encoded, "}\n")).encode()


def _judged(links: Iterable[Link]) -> list[Json]:
    return [
        {
            "pipes": sorted(link.pipe_numbers),
            "round_trip_ns": link.round_trip_ns,
            "tolerance_ns": link.run and link.run.tolerance_ns,
        }
        for link in links
    ]
