"""The queries on whose account a uid is, and on all that a sliver has stored."""

import sqlite3
from dataclasses import astuple

from netconfigd.model import KnownAccount, Owner, Sliver

_OF_OWNER = "sliver_kind = ? AND sliver_identity = ?"


class AccountStore:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection

    def known_accounts(self) -> dict[int, KnownAccount]:
        return {uid: KnownAccount(*rest) for uid, *rest in self._db.execute("SELECT * FROM accounts")}

    def save(self, uid: int, known: KnownAccount) -> None:
        self._db.execute("INSERT OR REPLACE INTO accounts VALUES (?, ?, ?)", (uid, *astuple(known)))

    def uids_with_data(self) -> set[int]:
        query = (
            "SELECT identity FROM slivers WHERE kind = 'uid' "
            "UNION SELECT sliver_identity FROM tokens WHERE sliver_kind = 'uid'"
        )
        return {int(identity) for (identity,) in self._db.execute(query)}

    def former_names(self, uid: int | None, account: str) -> list[str]:
        """Return the slivers that hold what this uid's earlier accounts, or this account's earlier uids, have left."""
        query = "SELECT identity FROM slivers WHERE kind = 'name' AND (identity GLOB ? OR identity GLOB ?)"
        return [name for (name,) in self._db.execute(query, (f"former-{uid}-*", f"former-*-{account}"))]

    def transfer(self, old: Owner, new: Owner) -> None:
        """Make all that one owner has the other's, who has nothing. Tokens are not transferred."""
        names = (*astuple(new), *astuple(old))
        self._db.execute(
            "UPDATE slivers SET kind = ?, identity = ?, account = NULL WHERE kind = ? AND identity = ?", names
        )
        for table in ("reports", "audit"):
            self._db.execute(f"UPDATE {table} SET sliver_kind = ?, sliver_identity = ? WHERE {_OF_OWNER}", names)

    def count_rows(self, sliver: Sliver) -> dict[str, int]:
        counts = {}
        for table in ("links", "profiles", "topologies"):
            query = f"SELECT count(*) FROM {table} WHERE sliver_id = ?"
            (counts[table],) = self._db.execute(query, (sliver.id,)).fetchone()
        for kind, table in (("reports", "reports"), ("audit_entries", "audit")):
            query = f"SELECT count(*) FROM {table} WHERE {_OF_OWNER}"
            (counts[kind],) = self._db.execute(query, astuple(sliver.owner)).fetchone()
        return counts

    def erase(self, sliver: Sliver) -> None:
        """Delete all that is left of a sliver whose links and topologies have ended."""
        for table in ("reports", "audit"):
            self._db.execute(f"DELETE FROM {table} WHERE {_OF_OWNER}", astuple(sliver.owner))
        for table in ("profiles", "tables", "topologies", "gaps"):
            self._db.execute(f"DELETE FROM {table} WHERE sliver_id = ?", (sliver.id,))
        self._db.execute("DELETE FROM accounts WHERE uid = ?", (sliver.owner.uid,))
        # A run's row must stay until its cgroup has been removed.
        if self._db.execute("UPDATE runs SET command = '[]' WHERE sliver_id = ?", (sliver.id,)).rowcount:
            self._db.execute("UPDATE slivers SET suspended_ms = NULL, suspended_for = NULL WHERE id = ?", (sliver.id,))
            self.transfer(sliver.owner, Owner("name", f"forgotten-{sliver.id}"))
        else:
            self._db.execute("DELETE FROM slivers WHERE id = ?", (sliver.id,))
