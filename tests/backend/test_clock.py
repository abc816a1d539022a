import sqlite3

import pytest

from netconfigd.linux.clock import SteadyClock
from tests.backend.builders import START_MS, link, save, sliver

WEEK_MS = 7 * 86_400_000


class Machine:
    def __init__(self, store):
        self.store, self.boot, self.boot_ms, self.uptime_ms = store, "first", START_MS, 0

    def start_clock(self):
        clock = SteadyClock(self.store, self.boot, lambda: self.boot_ms + self.uptime_ms, lambda: self.uptime_ms)
        clock.follow_steps()
        return clock


@pytest.fixture
def machine(store):
    save(store, sliver(), link("client 80", expires_ms=START_MS + 60_000))
    return Machine(store)


@pytest.mark.parametrize("step_ms", [WEEK_MS, -WEEK_MS, 1000])
@pytest.mark.parametrize("while_down", [False, True])
def test_a_link_keeps_the_time_that_it_had_left(machine, store, step_ms, while_down):
    clock = machine.start_clock()
    machine.uptime_ms += 10_000
    machine.boot_ms += step_ms
    assert store.next_expiry_ms() - clock() == 50_000
    clock = machine.start_clock() if while_down else clock
    clock.follow_steps()
    assert (clock(), store.next_expiry_ms() - clock()) == (START_MS + step_ms + 10_000, 50_000)


def test_the_time_that_a_node_was_off_counts(machine, store):
    machine.start_clock()
    machine.boot, machine.boot_ms = "second", START_MS + 45_000
    assert store.next_expiry_ms() - machine.start_clock()() == 15_000


def test_a_step_that_cannot_be_saved_is_not_taken(machine, store, database):
    clock = machine.start_clock()
    machine.boot_ms += WEEK_MS
    database.execute("PRAGMA query_only = ON")
    with pytest.raises(sqlite3.Error):
        clock.follow_steps()
    assert store.next_expiry_ms() - clock() == 60_000
