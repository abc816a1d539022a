"""Short ways to make the backend's values."""

import asyncio
import json

from netconfig.shared.links.model import PipeSettings
from netconfigd.access.accounts import Accounts
from netconfigd.access.config import parse_config
from netconfigd.access.policy import Policy
from netconfigd.core import Core
from netconfigd.engine.client import Engine
from netconfigd.model import Binding, Caller, Link, LinkKey, Owner, Pipe, Sliver
from netconfigd.selector import parse_selector
from netconfigd.server.dispatch import Handler

ALICE = Caller(uid=40001, pid=11)
BOB = Caller(uid=40002, pid=12)
ROOT = Caller(uid=0, pid=1)
START_MS = 1_700_000_000_000
JITTER = "delay 9ms jitter 1ms distribution"
BINDING = Binding("uid 40001", 4096, 8192, 50)


class Inline:
    """A worker without a thread."""

    async def run(self, job):
        return job()

    async def run_for(self, _, job):
        return job()


class Backend:
    """All but the channel, on an injected clock. Unless an engine is given, none runs."""

    def __init__(self, store, directory, engine=None, accounts=None):
        self.now_ms = START_MS
        self.events = []
        self._policy_file = directory / "netconfigd.toml"
        self.policy = Policy(parse_config("", self._policy_file), accounts or Accounts())
        core = Core(
            store,
            engine or Engine(directory / "absent.sock", directory / "traces"),
            self.policy,
            self.clock,
            self.events.append,
            Inline(),
            Inline(),
        )
        self.emulation, self.service, self.core = core.emulation, core.links, core
        self.handler = Handler(core, directory, reload=None)

    def clock(self):
        return self.now_ms

    def set_policy(self, text):
        self.policy.config = parse_config(text, self._policy_file)

    def answer(self, caller, line):
        return json.loads(asyncio.run(self.handler.answer(caller, line)))

    def ask(self, caller, op, **fields):
        return self.answer(caller, json.dumps({"version": 1, "op": op, **fields}).encode())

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
