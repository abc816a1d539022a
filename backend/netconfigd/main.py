"""The `netconfigd` program: wires the parts together, and runs them until it is told to stop."""

import argparse
import asyncio
import gc
import logging
import os
import resource
import signal
import sqlite3
import sys
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path

from netconfig.shared.links.ipfw_program import offline_parser
from netconfig.shared.links.library import ProfileLibrary
from netconfig.shared.readiness import announce_ready, announce_trouble, withdraw_trouble
from netconfigd import __version__
from netconfigd.access.accounts import Accounts
from netconfigd.access.config import DEFAULT_CONFIG_FILE, Config, load_config
from netconfigd.access.identity import channel_limits
from netconfigd.access.policy import Policy
from netconfigd.core import Core
from netconfigd.engine.client import Engine
from netconfigd.engine.process import EngineProcess
from netconfigd.engine.supervisor import Supervisor
from netconfigd.errors import RequestError, StartupError
from netconfigd.linux import cgroups
from netconfigd.linux.clock import Clock, SteadyClock, wall_ms
from netconfigd.server.channel_server import ChannelServer
from netconfigd.server.dispatch import Handler
from netconfigd.server.private import Leases, private_config
from netconfigd.server.reloader import Reloader, warnings
from netconfigd.server.vsys.channels import VsysChannels
from netconfigd.server.vsys.conf import load_directories
from netconfigd.services.hook import Hook
from netconfigd.store.backup import write_backup
from netconfigd.store.database import open_database, read_migrations
from netconfigd.store.directories import DATABASE, ENGINE_STATE, TRACES, claim_directories
from netconfigd.store.reserve import Reserve
from netconfigd.store.restore_finish import finish_any_restore, finish_restore, restore_offline
from netconfigd.store.store import Store
from netconfigd.worker import Threads, Worker

_MAX_OPEN_FILES = 65_536
_NICE = -10
# A short request gives up Python's lock at each query, and waits this long each time for a thread that computes.
_SWITCH_SECONDS = 0.0001
# At the default of 700, collecting takes longer than reading a large request.
_OBJECTS_BETWEEN_COLLECTIONS = 10_000

log = logging.getLogger(__name__)


def main(argv: Sequence[str] | None = None, wall_clock: Clock = wall_ms) -> int:
    # A reload that comes during the start must not end it.
    signal.signal(signal.SIGHUP, lambda *_: None)
    arguments = _parse_arguments(argv)
    logging.basicConfig(level=logging.INFO, format="netconfigd: %(message)s")
    os.umask(0o077)
    _allow_many_connections()
    if arguments.private:
        return _serve_privately(arguments, wall_clock)
    state_dir, run_dir = arguments.state_dir.absolute(), arguments.run_dir.absolute()
    try:
        if arguments.backup or arguments.restore:
            return _copy_state(arguments, state_dir, run_dir)
        config, directories = read_policy(arguments.config)
        if arguments.check:
            return _check_profiles(config)
        with _opened_store(state_dir, run_dir) as store:
            must_restore = asyncio.run(serve(config, directories, arguments, store, state_dir, run_dir, wall_clock))
    except (StartupError, RequestError) as error:
        log.error("%s", error)
        return 1
    except sqlite3.Error as error:
        log.error(
            "cannot use the database in %s: %s. Restore a backup with --restore, or move it away", state_dir, error
        )
        return 1
    if must_restore:
        # A new start forgets all that was learnt from the old database. The process, and so its service, stays.
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
    return 0


def _serve_privately(arguments: argparse.Namespace, wall_clock: Clock) -> int:
    leases = Leases(arguments.private)
    state_dir, run_dir = leases.state_dir, leases.run_dir
    try:
        with _opened_store(state_dir, run_dir) as store:
            asyncio.run(serve(private_config(), {}, arguments, store, state_dir, run_dir, wall_clock, leases))
    except Exception as error:
        # It has no log, and a client that is told nothing would start it again and again.
        leases.refuse(str(error) or repr(error))
        return 1
    finally:
        leases.clear_away()
    return 0


@contextmanager
def _opened_store(state_dir: Path, run_dir: Path) -> Iterator[Store]:
    _put_requests_first()
    with claim_directories(state_dir, run_dir), closing(_open_state(state_dir, run_dir)) as database:
        yield Store(database, Reserve(state_dir))


def _engine_of(state_dir: Path, run_dir: Path) -> Engine:
    return Engine(run_dir / "dummynet.sock", state_dir / TRACES)


def _open_state(state_dir: Path, run_dir: Path) -> sqlite3.Connection:
    with Reserve(state_dir).drawn_on():
        finish_any_restore(state_dir, _engine_of(state_dir, run_dir))
        return open_database(state_dir / DATABASE, read_migrations())


def _copy_state(arguments: argparse.Namespace, state_dir: Path, run_dir: Path) -> int:
    engine = _engine_of(state_dir, run_dir)
    with claim_directories(state_dir, run_dir):
        try:
            finish_restore(state_dir, engine)
            if arguments.restore:
                notes = restore_offline(state_dir, engine, arguments.restore).notes
            elif arguments.backup.resolve().parent == state_dir.resolve():
                raise StartupError(f"{arguments.backup} would be among netconfigd's own files: name another")
            else:
                notes = write_backup(state_dir, arguments.backup.absolute())
        except OSError as error:
            raise StartupError(f"cannot use {error.filename}: {error.strerror}") from error
    for note in notes:
        log.warning("%s", note)
    return 0


async def serve(
    config: Config,
    directories: dict[str, str],
    arguments: argparse.Namespace,
    store: Store,
    state_dir: Path,
    run_dir: Path,
    wall_clock: Clock,
    leases: Leases | None = None,
) -> bool:
    """Serve until a signal, until `leases` have ended, or until a restore is decided. Return whether it was that."""
    async with AsyncExitStack() as parts:
        policy = Policy(config, Accounts(store.accounts()), leases.mode if leases else "service")
        hook = parts.enter_context(closing(Hook(policy)))
        worker, aside = parts.enter_context(closing(Worker())), parts.enter_context(closing(Threads()))
        clock, engine = SteadyClock(store, cgroups.boot_id(), wall_clock), _engine_of(state_dir, run_dir)
        core = Core(store, engine, policy, clock, hook.announce, worker, aside)
        core.recordings.check_files()
        engine_process = EngineProcess(run_dir, state_dir / ENGINE_STATE, policy.mode)
        supervisor = Supervisor(
            worker, core, clock, engine_process, engine.socket_path, may_start=not arguments.separate_engine
        )
        handler = Handler(core, state_dir, lambda dry_run: reloader.reload(dry_run), leases)
        limits = partial(channel_limits, policy=policy)
        server = ChannelServer(
            run_dir / "netconfig.sock", handler.answer, limits, authenticate=core.tokens.authenticate
        )
        channels = VsysChannels(server, run_dir)
        reloader: Reloader = Reloader(arguments.config, core, worker, channels)

        stop = asyncio.Event()
        backups = handler.backups
        backups.on_restore = stop.set
        for number, action in ((signal.SIGTERM, stop.set), (signal.SIGINT, stop.set), (signal.SIGHUP, reloader.ask)):
            asyncio.get_running_loop().add_signal_handler(number, action)
        stop_topologies = partial(
            handler.topologies.stop, engine_goes_on=lambda: backups.is_restoring or not engine_process.is_running()
        )
        stop_supervising = partial(supervisor.shut_down, keeps_engine=lambda: backups.is_restoring)
        if leases:
            parts.push_async_callback(worker.run, core.runs.remove_cgroups)
        for last_step in (stop_supervising, stop_topologies, server.stop, channels.stop):
            parts.push_async_callback(last_step)

        # Without an engine the service still answers, so that users learn why there is none.
        if not await supervisor.bring_up() and leases:
            raise StartupError(supervisor.problem)
        watching = handler.accounts.start()
        await server.start()
        await channels.start(directories)
        announcement = asyncio.create_task(_announce(supervisor))
        parts.callback(announcement.cancel)
        jobs = (
            stop.wait(),
            supervisor.keep_engine_running(),
            supervisor.keep_ending_links(),
            supervisor.keep_watching_runs(),
            handler.topologies.keep_in_step(),
            leases.grant_while_needed(partial(worker.run, core.is_busy)) if leases else reloader.keep_obeying_signals(),
            reloader.keep_accounts_fresh(),
        )
        tasks = [watching, *(asyncio.create_task(job) for job in jobs)]
        for task in tasks:
            parts.callback(task.cancel)
        finished, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in finished:
            task.result()
    return backups.is_restoring


async def _announce(supervisor: Supervisor) -> None:
    """Say `ready` only once links can be emulated."""
    if not supervisor.has_emulated.is_set():
        announce_trouble(supervisor.problem)
        await supervisor.has_emulated.wait()
        withdraw_trouble()
    announce_ready()


def _check_profiles(config: Config) -> int:
    with offline_parser() as read_options:
        summaries = ProfileLibrary(config.site_profile_dir).summaries(read_options).values()
    problems = [summary.problem for summary in summaries if summary.problem]
    for problem in problems:
        log.error("%s", problem)
    return 1 if problems else 0


def read_policy(named_file: Path | None) -> tuple[Config, dict[str, str]]:
    """Return it with the directories that get a channel."""
    try:
        config = load_config(named_file)
        directories = load_directories(config.vsys)
    except ValueError as error:
        raise StartupError(str(error)) from error
    for warning in warnings(config):
        log.warning("%s", warning)
    return config, directories


def _parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="netconfigd",
        description="The root backend of netconfig. It serves the network namespace that it starts in, "
        "and starts dummynetd unless one is running.",
    )
    parser.add_argument(
        "--config", type=Path, metavar="FILE", help=f"the policy (default: {DEFAULT_CONFIG_FILE}, if it exists)"
    )
    parser.add_argument(
        "--state-dir", type=Path, default="/var/lib/netconfig", metavar="D", help="database (default: %(default)s)"
    )
    parser.add_argument(
        "--run-dir", type=Path, default="/run/netconfig", metavar="D", help="sockets (default: %(default)s)"
    )
    parser.add_argument("--separate-engine", action="store_true", help="never start dummynetd: something else does")
    only = parser.add_mutually_exclusive_group()
    only.add_argument("--check", action="store_true", help="only check the policy and the site's profiles")
    only.add_argument("--backup", type=Path, metavar="FILE", help="only write a backup, while no netconfigd runs")
    only.add_argument("--restore", type=Path, metavar="FILE", help="only restore a backup, while no netconfigd runs")
    # How `netconfig` starts a backend of its own, with a socket for leases as the standard input.
    only.add_argument("--private", choices=["private", "private-root"], help=argparse.SUPPRESS)
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    return parser.parse_args(argv)


def _put_requests_first() -> None:
    """Users' own processes must not keep the backend from the CPU, nor one of its threads the others from Python."""
    with suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, 0, min(_NICE, os.getpriority(os.PRIO_PROCESS, 0)))
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)


def _allow_many_connections() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _MAX_OPEN_FILES)), hard))
