"""The backend's channel protocol, spoken without the product's client."""

import json
import socket
from typing import Any

Json = dict[str, Any]


def link_fields(text: str) -> Json:
    """A request's fields for what the command line spells `client 80 IN delay 5`."""
    kind, selector, *words = text.split()
    return {"type": kind, "selector": selector} | ({"words": words} if words else {})


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        connection.settimeout(30)
        self._unread = b""

    def __enter__(self) -> "Channel":
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()

    def send(self, op: str, **fields: object) -> None:
        self.connection.sendall(json.dumps({"version": 1, "op": op, **fields}).encode() + b"\n")

    def refusal_of_token(self, token: str) -> str | None:
        """The code with which a request that carries the token is refused, if it is."""
        self.connection.sendall(f"token {token} ".encode())
        code: str | None = self.attempt("show_links").get("error", {}).get("code")
        return code

    def receive(self) -> Json:
        while b"\n" not in self._unread:
            if not (chunk := self.connection.recv(1 << 16)):
                raise ConnectionResetError("the backend hung up without a reply")
            self._unread += chunk
        line, self._unread = self._unread.split(b"\n", 1)
        reply: Json = json.loads(line)
        return reply

    def attempt(self, op: str, **fields: object) -> Json:
        """The reply, which may be a refusal."""
        self.send(op, **fields)
        return self.receive()

    def ask(self, op: str, **fields: object) -> Json:
        reply = self.attempt(op, **fields)
        assert reply["ok"], f"{op} {fields} was refused: {reply['error']}"
        return reply
