"""Whose job has the worker when."""

import asyncio
import threading
import time
from contextlib import closing
from functools import partial

from netconfigd.server.requests import decode_request
from netconfigd.worker import Worker, give_way, stepping_aside

PATIENCE_SECONDS = 10


def play(scenario):
    with closing(Worker()) as worker:
        return asyncio.run(scenario(worker))


def compute(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass


def test_after_a_long_job_others_go_first():
    async def scenario(worker):
        order = []
        await worker.run_for("hog", partial(compute, 0.11))
        await asyncio.gather(*(worker.run_for(name, partial(order.append, name)) for name in ("hog", "alice")))
        return order

    assert play(scenario) == ["alice", "hog"]


def test_of_those_that_wait_the_party_that_has_used_least_goes_first():
    async def scenario(worker):
        order, released = [], threading.Event()
        await worker.run_for("busy", partial(time.sleep, 1))
        jobs = [
            worker.run(released.wait),
            *(worker.run_for(name, partial(order.append, name)) for name in ("busy", "new")),
        ]
        tasks = list(map(asyncio.create_task, jobs))
        await asyncio.sleep(0)
        released.set()
        await asyncio.gather(*tasks)
        return order

    assert play(scenario) == ["new", "busy"]


def test_any_job_runs_while_one_steps_aside():
    def wait_aside():
        with stepping_aside():
            return has_run.wait(PATIENCE_SECONDS)

    async def scenario(worker):
        return await asyncio.gather(worker.run_for("slow", wait_aside), worker.run_for("alice", has_run.set))

    has_run = threading.Event()
    assert play(scenario) == [True, None]


def test_a_long_request_is_read_in_slices():
    pauses = []
    line = b'{"version": 1, "op": "apply", "document": {"links": [1, 2.5, {}]}}'
    assert decode_request(line, lambda: pauses.append(1)) == decode_request(line)
    assert len(pauses) == 6


def test_a_job_that_gives_way_lets_in_only_what_leaves_its_own_party_alone():
    order = []

    def long_job():
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not order and time.monotonic() < deadline:
            give_way("hog")
        order.append("long")

    async def scenario(worker):
        await asyncio.gather(
            worker.run_for("hog", long_job),
            worker.run(partial(order.append, "backend")),
            worker.run_for("hog", partial(order.append, "hog")),
            worker.run_for("alice", partial(order.append, "alice")),
        )

    play(scenario)
    assert order == ["alice", "long", "backend", "hog"]


def test_one_job_that_happened_to_be_slow_does_not_keep_its_party_behind_a_long_job():
    has_come_between = threading.Event()

    def long_job():
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not has_come_between.is_set() and time.monotonic() < deadline:
            give_way("hog")
        return has_come_between.is_set()

    async def scenario(worker):
        await worker.run_for("alice", partial(compute, 0.011))
        return await asyncio.gather(worker.run_for("hog", long_job), worker.run_for("alice", has_come_between.set))

    assert play(scenario) == [True, None]
