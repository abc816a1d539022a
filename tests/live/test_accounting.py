"""Every packet is accounted for, over random links, devices, qdiscs and stalls. The choices are seeded."""

import random

import pytest

from tests.support.accounting import Trial, run_trial

QDISCS = ["pfifo limit 1000", "tbf rate 2mbit burst 5k limit 20k", "tbf rate 1gbit burst 1m limit 1m", "pfifo limit 0"]


@pytest.mark.usefixtures("node")
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_what_the_receiver_saw_agrees_with_the_counters_and_with_the_verdict(lab, seed):
    chance = random.Random(seed)
    trials = [Trial.draw(chance, ["veth", "bridge", "macvlan"], QDISCS) for _ in range(12)]
    assert {run_trial(lab, number, trial) for number, trial in enumerate(trials)} == {"ok", "degraded"}
