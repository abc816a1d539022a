"""The parts that use the database and the engine. All of them are called by the worker's jobs."""

from collections.abc import Callable

from netconfig.shared.links.library import ProfileLibrary
from netconfig.shared.record import Json
from netconfigd.access.policy import Policy
from netconfigd.engine.client import Engine
from netconfigd.engine.emulation import Emulation
from netconfigd.linux.clock import Clock
from netconfigd.services.admin import AdminService
from netconfigd.services.captures import Captures
from netconfigd.services.departures import Departures
from netconfigd.services.entries import EntryService
from netconfigd.services.exports import ExportService
from netconfigd.services.link_setup import LinkSetup
from netconfigd.services.links import LinkService
from netconfigd.services.overview import Overview
from netconfigd.services.profiles import ProfileService
from netconfigd.services.reports import ReportService
from netconfigd.services.runs import RunService
from netconfigd.services.tokens import TokenService
from netconfigd.services.topologies.records import TopologyRecords
from netconfigd.services.traces import RecordingService
from netconfigd.services.transactions import Transactions
from netconfigd.store.recording_files import RecordingFiles
from netconfigd.store.store import Store
from netconfigd.worker import Threads, Worker


class Core:
    def __init__(
        self,
        store: Store,
        engine: Engine,
        policy: Policy,
        clock: Clock,
        announce: Callable[[Json], None],
        worker: Worker,
        aside: Threads,
    ) -> None:
        self.worker = worker
        # For what takes long, and needs neither the engine nor the worker's connection to the database.
        self.aside = aside
        self.engine = engine
        self.policy = policy
        self.clock = clock
        self.emulation = emulation = Emulation(store, engine, policy, clock)
        self.reports = ReportService(store, emulation, policy, clock)
        self.recordings = RecordingService(store, RecordingFiles(engine.recordings_dir), policy, clock)
        self.captures = Captures(store, engine, policy, clock)
        self.transactions = transactions = Transactions(
            store, engine, emulation, self.reports, self.recordings, policy, clock, announce
        )
        self.links = LinkService(store, engine, emulation, transactions, policy, clock)
        self.runs = RunService(store, emulation, transactions, self.links, self.reports, policy, clock)
        library = ProfileLibrary(policy.config.site_profile_dir)
        self.profiles = ProfileService(store, library, transactions, engine.read_options)
        self.setup = LinkSetup(engine, transactions, self.links, self.runs, self.profiles, policy)
        self.exports = ExportService(store, engine, emulation, transactions, self.links, policy, clock, worker, aside)
        self.admin = AdminService(store, engine, emulation, transactions, policy, clock, worker)
        self.entries = EntryService(engine, transactions, store.reserve)
        self.overview = Overview(store, engine, emulation, self.links, self.admin, policy, clock)
        self.tokens = TokenService(store, transactions, policy, clock)
        self.departures = Departures(
            store, emulation, transactions, self.recordings, self.runs, self.tokens, policy, clock
        )
        self.topologies = TopologyRecords(store, transactions, self.recordings, self.reports, policy, clock)

    def is_busy(self) -> bool:
        """Say whether any run or topology still needs the backend."""
        return self.runs.are_any_left() or bool(self.topologies.living())
