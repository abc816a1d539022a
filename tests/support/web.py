"""The installed dashboard on a throw-away node, and ways to talk to it."""

import http.client
import json
import subprocess
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from email.message import Message
from typing import Any

from tests.support.hosts import Host, User, read_line
from tests.support.node import Node

WEB_UID = 990
PORT = 8470
URL = f"http://127.0.0.1:{PORT}"


def start_dashboard(node: Node, options: str = "") -> "subprocess.Popen[str]":
    server = node.user(WEB_UID).start(f"netconfig-web {options}")
    assert read_line(server) == "ready", "netconfig-web did not start"
    return server


def token_of(user: User, options: str = "") -> str:
    return str(json.loads(user.netconfig(f"login --token --json {options}").stdout)["token"])


def login_url(user: User, options: str = "") -> str:
    return user.netconfig(f"login {options}").stdout.strip()


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Message
    text: str

    @property
    def json(self) -> Any:
        return json.loads(self.text)

    @property
    def outcome(self) -> tuple[int, str]:
        """The status and the code of a refusal."""
        return self.status, self.json["error"]["code"]


@dataclass(frozen=True)
class Web:
    host: Host
    token: str | None = None

    def send(self, route: str, body: object = None, headers: Mapping[str, str] | None = None) -> Reply:
        """`route` is like "GET /healthz". Bytes are sent as they are, and any other body as JSON."""
        sent = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        sent |= {} if body is None else {"Content-Type": "application/json"}
        content = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        with closing(http.client.HTTPConnection("127.0.0.1", PORT, timeout=30)) as connection:
            with self.host.root.acting():
                connection.connect()
            method, path = route.split()
            connection.request(method, path, content, {**sent, **(headers or {})})
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read().decode())

    def attempt(self, route: str, body: object = None, headers: Mapping[str, str] | None = None) -> Reply:
        """Like `send`, below /api/v1."""
        return self.send(route.replace(" /", " /api/v1/", 1), body, headers)

    def ask(self, route: str, body: object = None) -> Any:
        reply = self.attempt(route, body)
        assert reply.status in (200, 201), f"{route} gave {reply.status}: {reply.text}"
        return reply.json
