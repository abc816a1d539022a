"""The second half of a restore: puts what was staged in place. No backend may be serving meanwhile.

Each step can be done again, so a restore that is cut off is finished by the next start.
"""

import logging
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from netconfig.shared.records import Restore
from netconfigd.access.policy import ROOT
from netconfigd.engine.client import Engine
from netconfigd.errors import RequestError, StartupError
from netconfigd.linux import cgroups
from netconfigd.linux.clock import wall_ms
from netconfigd.store import orphans
from netconfigd.store.audit import AuditStore
from netconfigd.store.backup import RULESET_RECORDINGS
from netconfigd.store.database import database_files, is_backup, open_database, read_migrations
from netconfigd.store.directories import DATABASE, SAVED_RULESET, TRACES, sync
from netconfigd.store.restore_stage import DECIDED, HAS_RULESET_MARK, StagedRestore, requester_of

_REPLACED = "is replaced by a backup's"
# All that the engine holds of the links, and all that their verdicts rest on besides the gaps.
_STANDING = (
    "SELECT sliver_id, links.id, scope, type, selector, counted_since_ms, retired, number, options "
    "FROM {0}.links LEFT JOIN {0}.pipes ON link_id = links.id"
)

log = logging.getLogger(__name__)


def restore_offline(state_dir: Path, engine: Engine, backup: Path) -> Restore:
    with closing(StagedRestore(state_dir)) as staged, open(backup, "rb") as file:
        contents = staged.unpack(file)
        staged.decide()
    finish_restore(state_dir, engine)
    return contents


def finish_any_restore(state_dir: Path, engine: Engine) -> None:
    """Finish a decided restore, at a start. A backup that was put in the database's place is restored too."""
    try:
        finish_restore(state_dir, engine)
        if is_backup(state_dir / DATABASE):
            for note in restore_offline(state_dir, engine, state_dir / DATABASE).notes:
                log.warning("%s", note)
    except (OSError, RequestError) as error:
        raise StartupError(f"cannot restore the backup in {state_dir}: {error}") from error


def finish_restore(state_dir: Path, engine: Engine) -> None:
    staged = state_dir / DECIDED
    if not staged.exists():
        return
    for directory in (TRACES, RULESET_RECORDINGS):
        for file in staged.glob(f"{directory}/*"):
            _move(file, state_dir / directory / file.name)
    if (staged / DATABASE).exists():
        _carry_over(state_dir / DATABASE, staged / DATABASE)
        orphans.set_aside(state_dir, database_files(state_dir / DATABASE), _REPLACED)
        _move(staged / DATABASE, state_dir / DATABASE)
    if (staged / HAS_RULESET_MARK).exists():
        _put_ruleset(state_dir, staged / SAVED_RULESET, engine)
        (staged / HAS_RULESET_MARK).unlink()
    shutil.rmtree(staged)
    log.info("restored a backup")


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)
    sync(target.parent)


def _carry_over(current: Path, staged: Path) -> None:
    """Give the backup's database what must not go back in time. The current one may be missing or damaged."""
    # Either may be an earlier release's. Opening also marks the staged one as in use, and no longer a backup.
    open_database(staged, read_migrations()).close()
    with closing(sqlite3.connect(staged, isolation_level=None)) as database:
        try:
            if not current.exists() or is_backup(current):
                raise sqlite3.OperationalError("there is none")
            open_database(current, read_migrations()).close()
            database.execute("ATTACH ? AS current", (str(current),))
            _carry_tokens_and_ids(database)
            _carry_suspensions(database)
            _carry_gaps(database)
            _end_later_work(database)
        except (sqlite3.Error, StartupError) as error:
            log.warning("the database that is replaced cannot be read (%s), so its tokens are not kept", error)
            database.rollback()
            # As with a new engine, every link then tells of the time for which it may not have been emulated.
            database.execute("UPDATE main.engine SET instance = ''")
        AuditStore(database).add(wall_ms(), requester_of(staged.parent), ROOT, "backup restored", ("", ""))


def _carry_tokens_and_ids(database: sqlite3.Connection) -> None:
    database.execute("BEGIN")
    database.execute("DELETE FROM main.tokens")
    database.execute("INSERT INTO main.tokens SELECT * FROM current.tokens")
    for name, last_id in database.execute("SELECT name, seq FROM current.sqlite_sequence").fetchall():
        update = "UPDATE main.sqlite_sequence SET seq = max(seq, ?2) WHERE name = ?1"
        if not database.execute(update, (name, last_id)).rowcount:
            database.execute("INSERT INTO main.sqlite_sequence VALUES (?, ?)", (name, last_id))
    database.execute("COMMIT")


def _carry_suspensions(database: sqlite3.Connection) -> None:
    """Keep the current suspensions, since only the administrator may lift one."""
    database.execute(
        "INSERT INTO main.slivers SELECT NULL, kind, identity, suspended_ms, suspended_for, account "
        "FROM current.slivers WHERE suspended_ms IS NOT NULL ON CONFLICT (kind, identity) DO UPDATE "
        "SET suspended_ms = excluded.suspended_ms, suspended_for = excluded.suspended_for"
    )


def _carry_gaps(database: sqlite3.Connection) -> None:
    """Add a gap to each link that has ended or changed since the backup, as it was not emulated all along."""
    database.execute("INSERT OR IGNORE INTO main.gaps SELECT * FROM current.gaps")
    database.execute(
        "INSERT INTO main.gaps SELECT DISTINCT NULL, coalesce((SELECT min(seen_ms, ?1) FROM main.engine), 0), ?1, "
        f"sliver_id, 'restored' FROM ({_STANDING.format('main')} EXCEPT {_STANDING.format('current')})",
        (wall_ms(),),
    )


def _end_later_work(database: sqlite3.Connection) -> None:
    later_runs = (
        "SELECT cgroup, cgroup_id FROM current.runs WHERE id NOT IN (SELECT id FROM main.runs) ORDER BY id DESC"
    )
    for path, cgroup_id in database.execute(later_runs).fetchall():
        cgroups.remove(cgroups.Cgroup(path, cgroup_id))
    # A topology that has changed since is not what the backup says. Without its keeper, it ends as lost.
    database.execute(
        "UPDATE main.topologies SET keeper = '' WHERE ended_ms IS NULL "
        "AND (id, changes) NOT IN (SELECT id, changes FROM current.topologies)"
    )


def _put_ruleset(state_dir: Path, staged: Path, engine: Engine) -> None:
    saved = state_dir / SAVED_RULESET
    wanted, old = (path.read_bytes() if path.exists() else None for path in (staged, saved))
    if wanted == old:
        return
    orphans.set_aside(state_dir, [saved], _REPLACED)
    if wanted is not None:
        saved.parent.mkdir(exist_ok=True)
        sync(Path(shutil.copyfile(staged, saved)))
    # An engine that is not running loads the file when it starts.
    with suppress(RequestError):
        engine.connect()
    try:
        if engine.connected:
            engine.restore_admin(None if wanted is None else wanted.decode())
    except RequestError as error:
        log.error("the engine did not take the backup's ruleset (%s); it is in %s", error, saved)
    finally:
        engine.disconnect("it has not started yet")
