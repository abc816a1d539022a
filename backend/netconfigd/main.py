"""The `netconfigd` program: wires the parts together, and runs them until it is told to stop."""

import argparse
import asyncio
import logging
import os
import resource
import signal
import sqlite3
from collections.abc import Sequence
from contextlib import AsyncExitStack, closing
from functools import partial
from pathlib import Path

from netconfig.ipfw_program import offline_parser
from netconfig.readiness import announce_ready, announce_trouble, withdraw_trouble
from netconfig.resolve.library import ProfileLibrary
from netconfigd import __version__, cgroups
from netconfigd.accounts import Accounts
from netconfigd.clock import Clock, SteadyClock, wall_ms
from netconfigd.config import DEFAULT_CONFIG_FILE, Config, load_config
from netconfigd.core import Core
from netconfigd.database import open_database, read_migrations
from netconfigd.directories import claim_directories
from netconfigd.engine import Engine
from netconfigd.engine_process import EngineProcess
from netconfigd.errors import StartupError
from netconfigd.handler import Handler
from netconfigd.hook import Hook
from netconfigd.identity import channel_limits
from netconfigd.policy import Policy
from netconfigd.reloader import Reloader, warnings
from netconfigd.server import ChannelServer
from netconfigd.store import Store
from netconfigd.supervisor import Supervisor
from netconfigd.vsys.channels import VsysChannels
from netconfigd.vsys.conf import load_directories
from netconfigd.worker import Worker

_MAX_OPEN_FILES = 65_536

log = logging.getLogger(__name__)


def main(argv: Sequence[str] | None = None, wall_clock: Clock = wall_ms) -> int:
    # A reload that comes during the start must not end it.
    signal.signal(signal.SIGHUP, lambda *_: None)
    arguments = _parse_arguments(argv)
    logging.basicConfig(level=logging.INFO, format="netconfigd: %(message)s")
    os.umask(0o077)
    _allow_many_connections()
    state_dir, run_dir = arguments.state_dir.absolute(), arguments.run_dir.absolute()
    file = state_dir / "netconfig.db"
    try:
        config, directories = read_policy(arguments.config)
        if arguments.check:
            return _check_profiles(config)
        with claim_directories(state_dir, run_dir), closing(open_database(file, read_migrations())) as database:
            asyncio.run(serve(config, directories, arguments, Store(database), file, run_dir, wall_clock))
    except StartupError as error:
        log.error("%s", error)
        return 1
    except sqlite3.Error as error:
        log.error("cannot use the database in %s: %s. Put a backup in its place, or move it away", state_dir, error)
        return 1
    return 0


async def serve(
    config: Config,
    directories: dict[str, str],
    arguments: argparse.Namespace,
    store: Store,
    database: Path,
    run_dir: Path,
    wall_clock: Clock,
) -> None:
    """Serve until SIGTERM or SIGINT."""
    async with AsyncExitStack() as parts:
        policy = Policy(config, Accounts(store.accounts()))
        hook = parts.enter_context(closing(Hook(policy)))
        worker, aside = (parts.enter_context(closing(Worker())) for _ in range(2))
        clock, engine_socket = SteadyClock(store, cgroups.boot_id(), wall_clock), run_dir / "dummynet.sock"
        core = Core(store, Engine(engine_socket, database.with_name("traces")), policy, clock, hook.announce)
        engine_process = EngineProcess(run_dir, database.with_name("engine"))
        supervisor = Supervisor(
            worker, core, clock, engine_process, engine_socket, may_start=not arguments.separate_engine
        )
        handler = Handler(core, worker, aside, database, lambda dry_run: reloader.reload(dry_run))
        limits = partial(channel_limits, policy=policy)
        server = ChannelServer(
            run_dir / "netconfig.sock", handler.answer, limits, authenticate=core.tokens.authenticate
        )
        channels = VsysChannels(server, run_dir)
        reloader: Reloader = Reloader(arguments.config, core, worker, channels)

        stop = asyncio.Event()
        for number, action in ((signal.SIGTERM, stop.set), (signal.SIGINT, stop.set), (signal.SIGHUP, reloader.ask)):
            asyncio.get_running_loop().add_signal_handler(number, action)
        stop_topologies = partial(handler.topologies.stop, engine_goes_on=lambda: not engine_process.is_running())
        for last_step in (supervisor.shut_down, stop_topologies, server.stop, channels.stop):
            parts.push_async_callback(last_step)

        # Without an engine the backend still serves, so that users learn why there is none.
        await supervisor.bring_up()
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
            reloader.keep_obeying_signals(),
            reloader.keep_accounts_fresh(),
        )
        tasks = [asyncio.create_task(job) for job in jobs]
        for task in tasks:
            parts.callback(task.cancel)
        finished, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in finished:
            task.result()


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
    problems = [summary["problem"] for summary in summaries if summary["problem"]]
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
    parser.add_argument("--check", action="store_true", help="only check the policy and the site's profiles")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    return parser.parse_args(argv)


def _allow_many_connections() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _MAX_OPEN_FILES)), hard))
