"""The parts that use the database and the engine. All of them are called by the worker's jobs."""

from collections.abc import Callable

from netconfig.resolve.library import ProfileLibrary
from netconfigd.admin_service import AdminService
from netconfigd.captures import Captures
from netconfigd.clock import Clock
from netconfigd.departures import Departures
from netconfigd.emulation import Emulation
from netconfigd.engine import Engine
from netconfigd.entry_service import EntryService
from netconfigd.export_service import ExportService
from netconfigd.ledger import Ledger
from netconfigd.model import Json
from netconfigd.overview import Overview
from netconfigd.policy import Policy
from netconfigd.profile_service import ProfileService
from netconfigd.recording_files import RecordingFiles
from netconfigd.recordings import Recordings
from netconfigd.report_service import ReportService
from netconfigd.run_service import RunService
from netconfigd.service import Service
from netconfigd.store import Store
from netconfigd.token_service import TokenService
from netconfigd.topologies.records import TopologyRecords


class Core:
    def __init__(
        self, store: Store, engine: Engine, policy: Policy, clock: Clock, announce: Callable[[Json], None]
    ) -> None:
        self.engine = engine
        self.policy = policy
        self.clock = clock
        self.emulation = emulation = Emulation(store, engine, policy, clock)
        self.reports = ReportService(store, emulation, policy, clock)
        self.recordings = Recordings(store, RecordingFiles(engine.recordings_dir), policy, clock)
        self.captures = Captures(store, engine, clock)
        self.ledger = ledger = Ledger(store, engine, emulation, self.reports, self.recordings, policy, clock, announce)
        self.links = Service(store, engine, emulation, ledger, clock)
        self.runs = RunService(store, emulation, ledger, self.links, self.reports, policy, clock)
        library = ProfileLibrary(policy.config.site_profile_dir)
        self.profiles = ProfileService(store, library, ledger, engine.read_options)
        self.exports = ExportService(store, emulation, ledger, self.links, engine.read_options, clock)
        self.admin = AdminService(store, engine, emulation, ledger, policy, clock)
        self.entries = EntryService(engine, ledger, store.reserve)
        self.overview = Overview(store, engine, emulation, self.links, self.admin, policy, clock)
        self.tokens = TokenService(store, ledger, policy, clock)
        self.departures = Departures(store, emulation, ledger, self.recordings, self.runs, self.tokens, policy, clock)
        self.topologies = TopologyRecords(store, ledger, self.recordings, policy, clock)
