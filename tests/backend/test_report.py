import pytest

from netconfigd.engine.fidelity import has_fault
from netconfigd.engine.link_state import describe_link
from netconfigd.model import Gap
from tests.backend.builders import START_MS, link

LINK = link("client 80", {"in": 1, "out": 2}, expires_ms=START_MS + 1)
LATE = {"cause": "late", "start_ms": 1000, "end_ms": 1500, "packets": 9, "worst_us": 2500}


@pytest.mark.parametrize(
    ("counters", "gaps", "reason"),
    [
        ({}, [], None),
        ({"packets": 100, "drops": {"loss": 50, "queue": 50}}, [], None),
        ({"delivered": 100, "late": 1}, [], None),
        ({"delivered": 99, "late": 9, "episodes": [LATE]}, [], "up to 2.5 ms late in 1 episode"),
        (
            {"overload_drops": 2, "real_queue_drops": 2, "real_queue": "fq on eth0"},
            [],
            "(fq on eth0) dropped 2 packets",
        ),
        ({"unemulated": 1, "unemulated_by_cause": {"ipsec": 1}}, [], "let 1 packet past since IPsec"),
        ({"left_processes": 2}, [], "2 processes left the run"),
        ({"overload_drops": 1}, [], "could not keep up and dropped 1 packet"),
        ({"unemulated": 3}, [], "let 3 packets past"),
        ({}, [Gap(1000, 2500), Gap(9000, 9100)], "2 gaps in emulation, up to 2 s in all"),
        ({}, [Gap(1000, 9000), Gap(2000, 7000)], "2 gaps in emulation, up to 8 s in all"),
        ({}, [Gap(1000, None)], "the engine is down"),
    ],
)
def test_fidelity_blames_the_machine_and_never_the_model(counters, gaps, reason):
    report = describe_link(LINK, {2: counters}, gaps).to_dict()
    assert (bool(gaps) or has_fault(counters)) == (reason is not None)
    if reason is None:
        assert (report["fidelity"], report["fidelity_reasons"]) == ("ok", [])
    else:
        (found,) = report["fidelity_reasons"]
        assert report["fidelity"] == "degraded"
        assert reason in found


def test_a_link_has_matched_once_either_pipe_has():
    assert not describe_link(LINK, {}, []).to_dict()["matched"]
    assert describe_link(LINK, {2: {"packets": 1}}, []).to_dict()["matched"]


def test_a_link_never_outlives_its_reported_expiry():
    assert describe_link(LINK, {}, []).to_dict()["expires"] == START_MS // 1000 + 1


@pytest.mark.parametrize(("pipes", "milliseconds"), [({"in": 1}, 10), ({"in": 1, "out": 2}, 20), ({"shared": 1}, 20)])
def test_round_trip_crosses_a_shared_pipe_twice(pipes, milliseconds):
    assert describe_link(link("client 80", pipes), {}, []).to_dict()["round_trip_ns"] == milliseconds * 1_000_000
