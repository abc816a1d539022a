"""Changes, timelines and cross traffic, as far as they are worked out without a backend."""

from pathlib import Path

import pytest

from netconfig.shared.errors import InvalidInputError
from netconfig.tools.maps.reading import MapOptions, load_map
from netconfig.topology.changes import Changer
from netconfig.topology.cross_traffic import read_demands
from netconfig.topology.plan import TopologyState, make_plan
from netconfig.topology.timeline import random_steps, read_steps

MAP = """
version = 1
routers = ["west", "east"]
edges = [
    { from = "west", to = "east", link = "bw 1Mbit/s delay 30ms" },
    { from = "east", to = "west", link = "OUT bw 10Gbit/s delay 5ms IN bw 50Mbit/s delay 10ms" },
]
hosts = { a = { router = "west" }, b = { router = "west" }, c = { router = "east" } }
"""


@pytest.fixture
def changer(client):
    Path("map").write_text(MAP)
    with client.topologies.pipes() as pipes:
        yield Changer(TopologyState(make_plan(load_map("map", MapOptions(), pipes), pipes)), pipes)


def demands(directory, text, names=("a", "b", "c")):
    (path := directory / "cross").write_text(text)
    state = TopologyState({"nodes": [{"name": name} for name in names], "edges": []})
    return sorted(read_demands(str(path), state))


@pytest.mark.parametrize(
    "text",
    [
        "a,b,5Mbit/s\nb,c,1500Kbit/s\nc,a,0",
        "a b 5 Mbit/s\nb c 1.5 Mbps\n",
        "a,b,2Mbit/s\na,b,3Mbit/s\nb,c,1.5Mbit/s\nc,c,9Mbit/s\nc,a,0.0",
        "Evening traffic,,\n\nsrc,dst,rate_mbps\na,b,5\nb,c,1.5\nc,a,1e-9\n",
        "to,from,rate\nb,a,5Mbit/s\nc,b,1.5Mbit/s\n",
        "id,rate (kbit/s),source,target\n1,5000,a,b\n2,1500,b,c\n3,,c,a\n",
        "\ufeffsep=;\r\nQuelle;Ziel;Rate (Mbit/s)\r\nA;B;5\r\nB;C;1,5\r\n",
        "Mbit/s,a,b,c\na,-,5,0\nb,NaN,-,1.5\n",
        ",b,c\na,5Mbit/s\nb,,1.5Mbit/s\n",
        "b c\na 5Mbit/s 0\nb 0 1.5Mbit/s\n",
    ],
)
def test_cross_traffic_is_read_however_it_was_saved(tmp_path, text):
    assert demands(tmp_path, text) == [[0, 1, 5_000_000], [1, 2, 1_500_000]]


@pytest.mark.parametrize("text", ["1,2,5Mbit/s", "from,to,mbps\n1,2,5", "Mbit/s,1,2\n1,0,5\n2,0,0"])
def test_a_node_is_found_by_the_number_that_named_it(tmp_path, text):
    assert demands(tmp_path, text, ("n1", "n2")) == [[0, 1, 5_000_000]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,y,5Mbit/s\na,b,1Mbit/s", "line 1: there is no node 'x'"),
        ("a,b,fast\nb,c,1Mbit/s", "line 1: 'fast' is not a number"),
        ("from,to,rate\na,b,5", "line 2: '5' has no unit"),
        ("a,b,-5Mbit/s", "line 1: '-5Mbit/s' is not within"),
        ("a,b,1,5Mbit/s", "line 1: it has 4 cells"),
        ('a,b,"1,500Mbit/s"', "may be a decimal one"),
        ("Mbit/s,a,b,d\na,0,1,2", "there is no node 'd'"),
        ("Mbit/s a b c\na 1 2", "line 2: it has 3 cells for 4 columns"),
        ("from,to,rate\n", "it has no rate"),
    ],
)
def test_cross_traffic_in_doubt_is_refused(tmp_path, text, cause):
    with pytest.raises(InvalidInputError, match=cause):
        demands(tmp_path, text)


def test_a_timeline_takes_any_blanks_and_any_unit():
    steps = read_steps("AT 0min fail a\r\nat\u00a01.5 s:\tfail a b # it's gone\r\n", "file")
    assert list(map(str, steps)) == ["at 0s fail a", "at 1.5s fail a b"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [("fail a b", "no edge joins"), ("fail a a", "no edge joins"), ("set west est delay 5ms", "'est' is no node")],
)
def test_a_change_that_names_no_edge_is_refused(changer, words, cause):
    with pytest.raises(InvalidInputError, match=cause):
        changer.changes(words.split())


def test_of_parallel_edges_the_one_in_use_is_varied(changer):
    step, _ = random_steps(changer, "vary", share=1, every_ns=1, length_ns=1, by=0, seed=1)
    assert str(step) == "at 0s set east west OUT bw 10Gbit/s delay 5ms IN bw 50Mbit/s delay 10ms"


def test_a_default_queue_follows_the_rate_and_a_stated_one_stays(changer):
    def queues(words):
        changes = changer.changes(words.split())
        return [[changer.pipes.parse(text).stated["queue"] for text in each["pipes"]] for each in changes]

    assert queues("set west east bw 80Mbit/s") == [["600000B", "600000B"], ["200000B", "200000B"]]
    assert queues("set west east OUT queue 9000B") == [["9000B", "600000B"], ["200000B", "9000B"]]
    assert queues("set west east bw 1Mbit/s") == [["9000B", "75000B"], ["75000B", "9000B"]]
