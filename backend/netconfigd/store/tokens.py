"""The queries on tokens."""

import sqlite3
from dataclasses import replace

from netconfigd.model import Actor, Owner, Token


class TokenStore:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection

    def add(self, token: Token) -> Token:
        """Return it with its id."""
        rights = (token.owner.kind, token.owner.identity, token.administrator, token.read_only)
        maker = (token.maker.uid, token.maker.name)
        added = self._db.execute(
            "INSERT INTO tokens VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (token.sha256, token.kind, *rights, token.name, token.created_ms, token.expires_ms, *maker),
        )
        return replace(token, id=added.lastrowid or 0)

    def delete(self, token: Token) -> None:
        self._db.execute("DELETE FROM tokens WHERE id = ?", (token.id,))

    def all(self) -> list[Token]:
        return self._where("1")

    def of(self, owner: Owner) -> list[Token]:
        return self._where("sliver_kind = ? AND sliver_identity = ?", owner.kind, owner.identity)

    def expired(self, now_ms: int) -> list[Token]:
        return self._where("expires_ms <= ?", now_ms)

    def _where(self, test: str, *values: object) -> list[Token]:
        return sorted(map(_token, self._db.execute(f"SELECT * FROM tokens WHERE {test}", values)), key=lambda t: t.id)


def _token(row: sqlite3.Row) -> Token:
    return Token(
        **{name: row[name] for name in ("id", "sha256", "kind", "name", "created_ms", "expires_ms")},
        administrator=bool(row["administrator"]),
        read_only=bool(row["read_only"]),
        owner=Owner(row["sliver_kind"], row["sliver_identity"]),
        maker=Actor(row["maker_uid"], row["maker"], "token"),
    )
