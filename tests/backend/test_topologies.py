"""What the backend makes of the engine's answers about a topology."""

import asyncio
import json
import os
import socketserver
import threading
from pathlib import Path

import pytest

from netconfigd.engine.client import Engine
from netconfigd.model import Context
from netconfigd.services.topologies.documents import Document
from tests.backend.builders import ALICE, Backend, sliver

OUTLINE = {"hosts": 2, "routers": 0, "edges": 1, "pipes": 2, "machines": []}
CHECKED = {"bytes": 1, "files": {}, "recordings": [], "outline": OUTLINE, "described": []}
STALLED = {"status": 69, "message": "this topology's thread did not answer", "stalled": True}
ABSENT = {"status": 69, "message": "no topology 1 is up"}


class TopologySocket(socketserver.StreamRequestHandler):
    """Answers as the engine does. The server's `refusal`, if any, is for what needs the topology's thread."""

    def handle(self):
        request = json.loads(self.rfile.readline())
        self.server.ops.append(request["op"])
        reply = {"ok": True, "survey": {"counters": {}}, "loads": [], "topologies": [], "late_ns": 0, **CHECKED}
        if self.server.refusal and request["op"] in ("survey", "change") and not request.get("check"):
            reply = {"ok": False, "error": self.server.refusal}
        self.wfile.write(json.dumps(reply).encode() + b"\n")


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with socketserver.UnixStreamServer("topology.sock", TopologySocket) as server:
        server.ops = []
        server.refusal = None
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def backend(store, server, tmp_path, monkeypatch):
    monkeypatch.setattr(Engine, "connected", True)
    backend = Backend(store, tmp_path, Engine(Path("absent.sock"), tmp_path / "traces"))
    backend.core.topologies.create(Context(ALICE, sliver().owner), "net", Document(plan="{}"), CHECKED, 3600, None)
    return backend


def maintain(backend):
    """Let five seconds pass, and run one round of upkeep with the topology's keeper attached."""

    async def one_round():
        emulation = backend.handler.topologies
        ((owner, topology),) = backend.core.topologies.living()
        emulation.attach(topology, hub.fileno(), lifeline.fileno())
        await emulation._maintain_locked(owner, topology)
        emulation._detach(topology.id)

    backend.now_ms += 5000
    reading, writing = os.pipe()
    with open(reading) as lifeline, open(writing, "w") as hub:
        asyncio.run(one_round())


def reasons(backend):
    return backend.ask(ALICE, "topology_show", name="net")["topology"]["fidelity_reasons"]


def change(backend):
    document = {"changes": [{"kind": "edge", "edge": 0, "up": False}]}
    return backend.ask(ALICE, "topology_change", name="net", document=document)


def test_a_stalled_topology_is_left_in_place_and_its_verdict_keeps_the_gap(backend, server):
    server.refusal = STALLED
    maintain(backend)
    assert reasons(backend) == ["this topology's thread does not answer, so its packets may be held up or lost"]
    server.refusal = None
    maintain(backend)
    assert reasons(backend) == ["1 gap in emulation, up to 10 s in all, while this topology's thread did not answer"]
    ((_, stored),) = backend.core.topologies.living()
    assert ([gap.cause for gap in stored.gaps], set(server.ops)) == (["unresponsive"], {"survey"})


def test_a_change_to_a_stalled_topology_says_what_became_of_it(backend, server):
    server.refusal = STALLED
    assert "thread did not answer, so the change is stored" in change(backend)["error"]["message"]
    assert "thread did not answer, so nothing was changed" in change(backend)["error"]["message"]
    assert "down" not in server.ops
    server.refusal = None
    maintain(backend)
    assert change(backend)["ok"]


def test_a_stalled_topology_that_the_engine_then_loses_is_installed_again(backend, server):
    for server.refusal in (STALLED, ABSENT):
        maintain(backend)
    assert server.ops.count("up") == 1
