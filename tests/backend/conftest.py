from contextlib import closing

import pytest

from netconfigd.database import open_database, read_migrations
from netconfigd.store import Store


@pytest.fixture
def database(tmp_path):
    with closing(open_database(tmp_path / "netconfig.db", read_migrations())) as connection:
        yield connection


@pytest.fixture
def store(database):
    return Store(database)
