"""The `netconfigd` program: wires the parts together, and runs them until it is told to stop."""

import argparse
import asyncio
import logging
import os
import resource
import signal
import socket
import sqlite3
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from netconfig.resolve.library import ProfileLibrary
from netconfigd import __version__
from netconfigd.config import DEFAULT_CONFIG_FILE, Config, load_config
from netconfigd.database import open_database, read_migrations
from netconfigd.directories import claim_directories
from netconfigd.emulation import Clock, Emulation
from netconfigd.engine import Engine
from netconfigd.engine_process import EngineProcess
from netconfigd.errors import StartupError
from netconfigd.handler import Handler
from netconfigd.profile_service import ProfileService
from netconfigd.server import ChannelServer
from netconfigd.service import Service
from netconfigd.store import Store
from netconfigd.supervisor import Supervisor
from netconfigd.worker import Worker

_MAX_OPEN_FILES = 65_536

log = logging.getLogger(__name__)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parse_arguments(argv)
    logging.basicConfig(level=logging.INFO, format="netconfigd: %(message)s")
    os.umask(0o077)
    _allow_many_connections()
    state_dir, run_dir = arguments.state_dir.absolute(), arguments.run_dir.absolute()
    try:
        config = load_config(arguments.config)
        with (
            claim_directories(state_dir, run_dir),
            closing(open_database(state_dir / "netconfig.db", read_migrations())) as database,
            closing(Worker()) as worker,
        ):
            asyncio.run(serve(config, Store(database), worker, run_dir, lambda: time.time_ns() // 1_000_000))
    except StartupError as error:
        log.error("%s", error)
        return 1
    except sqlite3.Error as error:
        log.error("cannot use the database in %s: %s. Put a backup in its place, or move it away", state_dir, error)
        return 1
    return 0


async def serve(config: Config, store: Store, worker: Worker, run_dir: Path, clock: Clock) -> None:
    """Serve until SIGTERM or SIGINT."""
    engine_socket = run_dir / "dummynet.sock"
    engine = Engine(engine_socket)
    emulation = Emulation(store, engine, clock)
    service = Service(store, engine, emulation, clock)
    profiles = ProfileService(store, ProfileLibrary(config.site_profile_dir), engine.read_options, clock)
    handler = Handler(config, service, profiles, engine.read_options)
    supervisor = Supervisor(worker, service, emulation, engine, EngineProcess(run_dir), engine_socket)
    server = ChannelServer(
        run_dir / "netconfig.sock", lambda caller, line: worker.run(lambda: handler.answer(caller, line))
    )
    stop = asyncio.Event()
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(signal_number, stop.set)

    tasks: list[asyncio.Task[object]] = []
    try:
        # Without an engine the backend still serves, so that users learn why there is none.
        await supervisor.bring_up()
        await server.start()
        _announce_ready()
        jobs = (stop.wait(), supervisor.keep_engine_running(), supervisor.keep_expiring_links())
        tasks += map(asyncio.create_task, jobs)
        finished, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in finished:
            task.result()
    finally:
        for task in tasks:
            task.cancel()
        await server.stop()
        await supervisor.shut_down()


def _parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="netconfigd",
        description="The root backend of netconfig. It serves the network namespace that it starts in, "
        "and starts dummynetd unless one is running.",
    )
    parser.add_argument(
        "--config", type=Path, metavar="FILE", help=f"settings (default: {DEFAULT_CONFIG_FILE}, if it exists)"
    )
    parser.add_argument(
        "--state-dir", type=Path, default="/var/lib/netconfig", metavar="D", help="database (default: %(default)s)"
    )
    parser.add_argument(
        "--run-dir", type=Path, default="/run/netconfig", metavar="D", help="sockets (default: %(default)s)"
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    return parser.parse_args(argv)


def _allow_many_connections() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _MAX_OPEN_FILES)), hard))


def _announce_ready() -> None:
    with suppress(OSError):
        os.write(1, b"ready\n")
    if address := os.environ.get("NOTIFY_SOCKET"):
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
                systemd.sendto(b"READY=1", "\0" + address[1:] if address.startswith("@") else address)
        except OSError as error:
            log.warning("cannot notify systemd at %s: %s", address, error)
