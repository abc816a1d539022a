import json
import os
from contextlib import closing
from pathlib import Path

import pytest

import netconfig
from netconfig.shared.links.ipfw_program import offline_parser
from netconfigd.engine.client import Engine
from netconfigd.errors import RequestError
from netconfigd.store.database import open_database, read_migrations
from netconfigd.store.store import Store
from tests.backend.builders import ALICE, BOB, JITTER, ROOT, Backend
from tests.client.samples import DISTRIBUTION


@pytest.fixture
def database(tmp_path):
    with closing(open_database(tmp_path / "netconfig.db", read_migrations())) as connection:
        yield connection


@pytest.fixture
def store(database):
    return Store(database)


STATUS = {
    **{"release": "0.1.0", "attach": "tcx", "realtime": True, "socket_cgroups": True, "interfaces": []},
    **{"problems": [], "lost_hook": None, "admin_problems": [], "held_bytes": {}, "spilled_bytes": {}},
    **dict.fromkeys(("pid", "pipes", "rules", "taken", "returned"), 0),
}


class ParsingEngine(Engine):
    """Emulates nothing, which needs root, but reads each pipe's options with only the tables sent beside them."""

    def __init__(self, read_options, directory):
        super().__init__(Path("absent.sock"), directory / "traces")
        self.read_options = read_options
        self.faults = STATUS
        self.configured = []
        self.stocks = {}
        # For each batch that is to be refused, whether it is a check.
        self.refusals = []

    @property
    def connected(self):
        return True

    def entries(self, *_):
        return {"entries": [], "total": 0, "enabled": True, "persists": False}

    def second_connection(self):
        return self

    def _call(self, op, commands=(), files=None, check=False, stock=None, pipes=(), **_):
        if op == "prepare":
            self.stocks.setdefault(stock, set()).update(self.read_options(text.split(), files).text for text in pipes)
        if op == "run" and self.refusals[:1] == [check]:
            self.refusals.pop(0)
            raise RequestError("engine_refused", "the classifier's table of selectors is full")
        for command in () if check else commands:
            if (options := command.partition(" config ")[2]) in self.stocks.get(stock, ()):
                self.configured.append(options)
            elif command.startswith("pipe") and options:
                self.configured.append(self.read_options(command.split()[3:], files).text)
        if op == "status":
            return STATUS.copy()
        return {"output": "", "pipes": {}, "faults": STATUS}


@pytest.fixture
def engine(programs, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", f"{programs}{os.pathsep}{os.environ['PATH']}")
    with offline_parser() as read_options:
        yield ParsingEngine(read_options, tmp_path)


@pytest.fixture
def backend(store, engine, tmp_path, monkeypatch):
    def exchange(uid, request, *_):
        return made.ask({"alice": ALICE, "bob": BOB, "root": ROOT}[uid], **json.loads(json.dumps(request)))

    made = Backend(store, tmp_path, engine)
    monkeypatch.setattr("netconfig.api.backend.exchange", exchange)
    monkeypatch.delenv("SUDO_UID", raising=False)
    monkeypatch.chdir(tmp_path)
    Path("profiles").mkdir()
    Path("t.dist").write_text(DISTRIBUTION)
    Path("u.dist").write_text("-8192 0 0 8192\n" * 4)
    Path("p.toml").write_text(f'in = "{JITTER} t.dist"')
    return made


@pytest.fixture
def alice(backend):
    return netconfig.Client(socket_path="alice")


@pytest.fixture
def bob(backend):
    return netconfig.Client(socket_path="bob")


@pytest.fixture
def admin(backend):
    return netconfig.Client(socket_path="root").admin
