"""Short ways to make the backend's values."""

from netconfigd.model import Caller, Link, LinkKey, Owner, Pipe, PipeSettings, Sliver
from netconfigd.selector import parse_selector

ALICE = Caller(uid=40001, pid=11)
BOB = Caller(uid=40002, pid=12)
ROOT = Caller(uid=0, pid=1)
START_MS = 1_700_000_000_000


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
