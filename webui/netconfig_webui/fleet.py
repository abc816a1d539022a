"""Asks other nodes' dashboards how they are. Each has a thread of its own, so a dead one keeps nobody waiting."""

import http.client
import json
import re
import threading
import time
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from netconfig.shared.text import parse_file
from netconfig.shared.toml_text import parse_toml

MAX_NODES = 1000
FRESH_SECONDS = 5
PATIENCE_SECONDS = 3

_MAX_REPLY_BYTES = 256 * 1024
_FORMS = {
    "name": (r"[^\x00-\x1f\x7f]{1,200}", '"node1"'),
    "url": (r"https?://(\[[0-9a-fA-F:]+\]|[\w.-]{1,253})(:[0-9]{1,5})?(/[\w./~-]*)?", '"https://node1.example.org"'),
    "token": (r"[\w-]{1,199}", "the output of 'netconfig login --token --read-only' there"),
}

Json = dict[str, Any]


@dataclass(frozen=True)
class Member:
    name: str
    url: str
    token: str = field(repr=False)


def read_fleet(path: Path) -> list[Member]:
    return parse_file(path, _parse_fleet)


def _parse_fleet(text: str) -> list[Member]:
    top = parse_toml(text)
    nodes = top.pop("nodes", [])
    if top or not isinstance(nodes, list) or len(nodes) > MAX_NODES:
        raise ValueError(f"write one [[nodes]] table for each node, up to {MAX_NODES}, and nothing else")
    members = [_read_member(number, node) for number, node in enumerate(nodes, 1)]
    if len({member.name for member in members}) < len(members):
        raise ValueError("two nodes have one name: give each its own")
    return members


def _read_member(number: int, node: object) -> Member:
    if not isinstance(node, dict) or node.keys() != _FORMS.keys():
        raise ValueError(f"node {number} must have the keys {', '.join(_FORMS)}, and no other")
    for key, (form, example) in _FORMS.items():
        if not isinstance(node[key], str) or not re.fullmatch(form, node[key], re.ASCII):
            raise ValueError(f"node {number} has a bad {key}: write, in quotes, {example}")
    if urlsplit(node["url"]).port == 0:
        raise ValueError(f"node {number} has the port 0: write the one that its dashboard listens on")
    return Member(node["name"], node["url"].rstrip("/"), node["token"])


class Fleet:
    def __init__(self, members: list[Member]) -> None:
        self._watches = [_Watch(member) for member in members]

    def states(self) -> list[Json]:
        """Return what is known now, and have what is stale asked again."""
        return [watch.state() for watch in self._watches]


class _Watch:
    def __init__(self, member: Member) -> None:
        self._member = member
        self._lock = threading.Lock()
        self._found = _failure("checking", None)
        self._asked_at = float("-inf")
        self._is_asking = False

    def state(self) -> Json:
        with self._lock:
            waited = time.monotonic() - self._asked_at
            if self._is_asking and waited > PATIENCE_SECONDS:
                self._found = _failure("dead", f"no answer in {PATIENCE_SECONDS} s")
            elif not self._is_asking and waited > FRESH_SECONDS:
                self._is_asking, self._asked_at = True, time.monotonic()
                # What was found when somebody last looked may be days old.
                self._found = _failure("checking", None) if waited > 4 * FRESH_SECONDS else self._found
                threading.Thread(target=self._refresh, daemon=True).start()
            return {"name": self._member.name, "url": self._member.url, **self._found}

    def _refresh(self) -> None:
        try:
            found = _ask(self._member)
        except (OSError, http.client.HTTPException) as error:
            found = _failure("dead", str(getattr(error, "strerror", None) or error)[:200])
        except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
            found = _failure("dead", "what answers there is not netconfig-web")
        with self._lock:
            self._found, self._is_asking = found, False


def _ask(member: Member) -> Json:
    # http.client follows no redirect and uses no proxy, so the token goes to that node alone.
    url = urlsplit(member.url)
    kind = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
    with closing(kind(url.netloc, timeout=PATIENCE_SECONDS)) as connection:
        connection.request("GET", f"{url.path}/api/v1/node", headers={"Authorization": f"Bearer {member.token}"})
        with connection.getresponse() as response:
            status, reply = response.status, json.loads(response.read(_MAX_REPLY_BYTES))
    if status != 200:
        return _failure("dead" if status >= 500 else "refused", str(reply["error"]["message"])[:200])
    if not (reply["token"]["read_only"] and reply["token"]["administrator"]):
        return _failure("refused", "its token must be root's and read-only: 'sudo netconfig login --token --read-only'")
    problem = reply["engine_problem"] or "; ".join(_problems(reply["engine"]))
    health = {name: name for name in ("ok", "warning", "down")}[reply["health"]]
    facts = {"release": str(reply["release"])[:40], "kernel": str(reply["kernel"])[:80], "links": int(reply["links"])}
    return {"health": health, "problem": str(problem)[:200] or None, **facts}


def _problems(engine: Json) -> list[str]:
    priority = [] if engine["realtime"] else ["the engine has no real-time priority"]
    return [*engine["problems"], *engine["admin_problems"], *priority]


def _failure(health: str, problem: str | None) -> Json:
    return {"health": health, "problem": problem, "release": None, "kernel": None, "links": None}
