"""Short ways to make the backend's values."""

import json

from netconfig.resolve.library import ProfileLibrary
from netconfig.resolve.model import PipeSettings
from netconfigd.config import Config
from netconfigd.emulation import Emulation
from netconfigd.engine import Engine
from netconfigd.handler import Handler
from netconfigd.model import Caller, Link, LinkKey, Owner, Pipe, Sliver
from netconfigd.profile_service import ProfileService
from netconfigd.selector import parse_selector
from netconfigd.service import Service

ALICE = Caller(uid=40001, pid=11)
BOB = Caller(uid=40002, pid=12)
ROOT = Caller(uid=0, pid=1)
START_MS = 1_700_000_000_000


class Backend:
    """All but the channel, on an injected clock. Unless an engine is given, none runs."""

    def __init__(self, store, directory, engine=None):
        self.now_ms = START_MS
        engine = engine or Engine(directory / "absent.sock")
        config = Config(directory / "profiles")
        self.emulation = Emulation(store, engine, self.clock)
        self.service = Service(store, engine, self.emulation, self.clock)
        profiles = ProfileService(store, ProfileLibrary(config.site_profile_dir), engine.read_options, self.clock)
        self.handler = Handler(config, self.service, profiles, engine.read_options)

    def clock(self):
        return self.now_ms

    def ask(self, caller, op, **fields):
        return json.loads(self.handler.answer(caller, json.dumps({"version": 1, "op": op, **fields}).encode()))

    def links(self, caller):
        return self.ask(caller, "show_links")["links"]


def sliver(sliver_id=1, uid=ALICE.uid):
    return Sliver(sliver_id, Owner("uid", str(uid)))


def key(text):
    link_type, selector = text.split()
    return LinkKey(link_type, parse_selector(selector))


def link(text, pipes=None, expires_ms=START_MS + 60_000, options="delay 10ms"):
    """`pipes` maps directions to pipe numbers."""
    settings = PipeSettings(options, None, 10_000_000, None)
    made = {direction: Pipe(number, settings) for direction, number in (pipes or {}).items()}
    return Link(key(text), made, START_MS, expires_ms, START_MS, 0)


def save(store, owner, *links):
    with store.transaction():
        store.save_sliver(owner)
        for each in links:
            store.save_link(owner, each)
