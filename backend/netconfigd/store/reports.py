"""The queries on final reports."""

import json
import sqlite3

from netconfig.shared.record import json_fields
from netconfig.shared.records import Report, ReportSummary
from netconfigd.model import LinkKey, Owner

MAX_BYTES_PER_SLIVER = 4 * 1024 * 1024

_ALWAYS_KEPT = 10
_OF_SLIVER = "sliver_kind = ? AND sliver_identity = ?"


class ReportStore:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection

    def keep(self, owner: Owner, report: Report, most: int) -> int:
        """Return the report's id. The sliver's oldest make room, since the end of a link is never refused."""
        text, link = json.dumps(report, separators=(",", ":"), default=json_fields), report.link
        summary = (report.run, link.type, link.selector, report.ended, report.end, link.fidelity)
        kept = self._db.execute(
            "INSERT INTO reports VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (owner.kind, owner.identity, len(text), *summary, text),
        ).lastrowid
        assert kept is not None
        while True:
            count, size, oldest = self._db.execute(
                f"SELECT count(*), total(bytes), min(id) FROM reports WHERE {_OF_SLIVER}", (owner.kind, owner.identity)
            ).fetchone()
            if oldest == kept or (count <= most and size <= MAX_BYTES_PER_SLIVER):
                return kept
            self._db.execute("DELETE FROM reports WHERE id = ?", (oldest,))

    def heaviest(self) -> tuple[int, Owner] | None:
        """Return the sliver whose reports take most bytes, and those."""
        row = self._db.execute(
            "SELECT sum(bytes), sliver_kind, sliver_identity FROM reports GROUP BY 2, 3 HAVING count(*) > ? "
            "ORDER BY 1 DESC LIMIT 1",
            (_ALWAYS_KEPT,),
        ).fetchone()
        return (row[0], Owner(row[1], row[2])) if row else None

    def halve(self, owner: Owner) -> None:
        ids = [(summary.id,) for summary in self.summaries(owner)]
        self._db.executemany("DELETE FROM reports WHERE id = ?", ids[len(ids) // 2 :])

    def summaries(self, owner: Owner) -> list[ReportSummary]:
        rows = self._db.execute(
            'SELECT id, run, type, selector, ended, ending AS "end", fidelity, '
            f"json_extract(document, '$.link.matched') AS matched, "
            f"json_extract(document, '$.link.fidelity_reasons') AS fidelity_reasons FROM reports WHERE {_OF_SLIVER} "
            "ORDER BY id DESC",
            (owner.kind, owner.identity),
        )
        return [
            ReportSummary.from_dict(
                {**row, "matched": bool(row["matched"]), "fidelity_reasons": json.loads(row["fidelity_reasons"])}
            )
            for row in rows
        ]

    def by_id(self, owner: Owner, report_id: int) -> Report | None:
        return self._newest(owner, "id = ?", report_id)

    def by_run(self, owner: Owner, run: int) -> Report | None:
        return self._newest(owner, "run = ?", run)

    def by_key(self, owner: Owner, key: LinkKey) -> Report | None:
        return self._newest(owner, "run IS NULL AND type = ? AND selector = ?", key.type, str(key.selector))

    def _newest(self, owner: Owner, test: str, *values: object) -> Report | None:
        row = self._db.execute(
            f"SELECT id, document FROM reports WHERE {_OF_SLIVER} AND {test} ORDER BY id DESC LIMIT 1",
            (owner.kind, owner.identity, *values),
        ).fetchone()
        return Report.from_dict({**json.loads(row["document"]), "id": row["id"]}) if row else None
