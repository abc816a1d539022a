"""Generating, distilling, assigning, checking and drawing maps, through the commands."""

import json
import shlex
from collections import Counter
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from netconfig.api.offline import edge_pipes
from netconfig.cli.main import main
from netconfig.tools.maps import generators
from netconfig.tools.maps.assign import assign
from netconfig.tools.maps.draft import Draft
from netconfig.tools.maps.reading import MapOptions, read_map
from netconfig.tools.plots import map_layout

pytestmark = pytest.mark.usefixtures("client")

PAPER_RING = "ring --routers 20 --hosts 20 --link 'bw 20Mbit/s' --access 'bw 2Mbit/s'"
RADIO = """version = 1
radio = { range = 250, link = "bw 2Mbit/s" }
hosts = { near = { position = [0, 0] }, far = { position = [400, 0] } }"""


@pytest.fixture
def run(capfd):
    def run(command, status=0):
        assert main(shlex.split(command)) == status, capfd.readouterr().err
        out, err = capfd.readouterr()
        return err if status else json.loads(out) if "--json" in command else out

    return run


def write_map(*lines):
    """Each line is an edge, such as `a r1 delay 5ms; weight = 3`. Names that start with r are routers."""
    names, edges = {}, []
    for line in lines:
        text, _, more = line.partition(";")
        first, second, *link = text.split()
        names |= dict.fromkeys([first, second])
        edges.append(f'{{ from = "{first}", to = "{second}", link = "{" ".join(link)}"{more and ","}{more} }}')
    hosts, routers = ([name for name in names if name.startswith("r") == wanted] for wanted in (False, True))
    Path("map").write_text(f"version = 1\nhosts = {hosts}\nrouters = {routers}\nedges = [{', '.join(edges)}]")


def edge_lines(checked):
    def line(edge):
        weight = "" if edge["weight"] is None else f"; weight = {edge['weight']}"
        return f"{edge['from']} {edge['to']} {edge['link']}".strip() + weight + "; one_way = true" * edge["one_way"]

    return sorted(map(line, checked["edges"]))


@pytest.mark.parametrize(
    ("arguments", "hosts", "routers", "edges"),
    [
        ("star --hosts 7", 7, 1, 7),
        ("dumbbell --hosts 3", 6, 2, 7),
        ("ring --routers 1", 1, 1, 1),
        ("ring --routers 2", 2, 2, 3),
        (PAPER_RING, 400, 20, 420),
        (f"{PAPER_RING} --distill last-mile", 400, 20, 400 + 190),
        (f"{PAPER_RING} --distill end-to-end", 400, 0, 79_800),
        ("transit-stub --hosts 10", 1000, 110, 1131),
    ],
)
def test_generators_give_connected_maps_of_their_size(run, arguments, hosts, routers, edges):
    counts = run(f"topology generate {arguments} -o map --json")["counts"]
    assert [counts[name] for name in ("hosts", "routers", "edges", "parts")] == [hosts, routers, edges, 1]


def test_link_is_between_routers_and_access_is_the_hosts(run):
    run("topology generate dumbbell --hosts 1 --link 'bw 1Mbit/s' --access 'profile 3g' --delay 4ms -o map")
    assert edge_lines(run("topology check map --json")) == [
        "left-router right-router delay 4ms bw 1Mbit/s",
        "left1 left-router profile 3g",
        "right1 right-router profile 3g",
    ]


def test_a_seed_fixes_a_transit_stub_map(run):
    first, again, other = (run(f"topology generate transit-stub --seed {seed}").split("edges")[1] for seed in (5, 5, 6))
    assert first == again != other


CHAIN = ["a r1 delay 1", *(f"r{n} r{n + 1} delay 1" for n in range(1, 9)), "b r9 delay 1"]


@pytest.mark.parametrize(
    ("lines", "mode", "expected"),
    [
        (
            ["a r1 OUT bw 1Mbit/s delay 1ns plr 0.1 IN bw 9Mbit/s", "b r1 bw 5Mbit/s delay 1s plr 0.2"],
            "end-to-end",
            ["a b OUT bw 1Mbit/s delay 1000.000001ms plr 0.28 IN bw 5Mbit/s delay 1000ms plr 0.2"],
        ),
        # Hosts never forward.
        (["a b delay 1", "b c delay 1"], "end-to-end", ["a b delay 1ms", "b c delay 1ms"]),
        # Of equal delays, the fewest hops.
        (
            ["a r1", "r1 r2", "b r2 delay 2", "a r3 delay 1", "b r3 bw 1Mbit/s delay 1"],
            "end-to-end",
            ["a b bw 1Mbit/s delay 2ms"],
        ),
        (["a r1 delay 3; one_way = true", "b r1"], "end-to-end", ["a b delay 3ms; one_way = true"]),
        (
            ["a r1", "b r3", "r1 r3 delay 1", "r1 r2 delay 5; weight = 1", "r2 r3 delay 5; weight = 2"],
            "last-mile",
            ["a r1", "b r3", "r1 r3 delay 10ms; weight = 3"],
        ),
        (
            ["a r1", "b r2", "r1 r2 delay 1", "r1 r2 delay 5; weight = 1, one_way = true"],
            "last-mile",
            ["a r1", "b r2", "r1 r2 delay 5ms; weight = 1; one_way = true", "r2 r1 delay 1ms; one_way = true"],
        ),
        (CHAIN, "walk-in:2", [*CHAIN[:2], *CHAIN[-2:], "r2 r8 delay 6ms"]),
        (CHAIN, "walk-out:1", [CHAIN[0], *CHAIN[4:6], CHAIN[-1], "r1 r4 delay 3ms", "r6 r9 delay 3ms"]),
        (CHAIN, "walk-in:2,walk-out:0", [*CHAIN[:2], *CHAIN[-2:], "r2 r8 delay 6ms"]),
        (CHAIN, "hop-by-hop", CHAIN),
    ],
)
def test_distillation_collapses_the_paths_that_routing_takes(run, lines, mode, expected):
    write_map(*lines)
    assert edge_lines(run(f"topology check map --distill {mode} --json")) == sorted(expected)


@pytest.mark.parametrize(("loss", "mbits"), [("plr 0.5", 10), ("corrupt 0.5", 5)])
def test_a_collapsed_edge_carries_what_its_path_delivered(run, loss, mbits):
    write_map(f"a r1 bw 10Mbit/s {loss}", "b r1")
    assert edge_lines(run("topology check map --distill end-to-end --json")) == [f"a b bw {mbits}Mbit/s plr 0.5"]


def test_distillation_tells_what_it_lost(run):
    write_map("a r1 delay 9 jitter 1 distribution uniform", "b r1 SHARED bw 1Mbit/s queue 5")
    notes = run("topology check map --distill end-to-end --json")["notes"]
    assert notes[-1].endswith("lost: SHARED, distribution, jitter, queue")


@pytest.mark.parametrize("long_after", [(1, 4), (2, 5), (3, 6)])
def test_assignment_cuts_the_long_edges(run, long_after):
    ring = [f"r{n} r{n % 6 + 1} delay {20 if n in long_after else 1}" for n in range(1, 7)]
    write_map(*ring, *(f"h{n} r{n}" for n in range(1, 7)))
    checked = run("topology check map --machines x,y --json")
    machines = {node["name"]: node["machine"] for node in checked["nodes"]}
    assert [edge["link"] for edge in checked["edges"] if machines[edge["from"]] != machines[edge["to"]]] == [
        "delay 20"
    ] * 2


@pytest.mark.parametrize(
    ("routers", "machines", "fixed"),
    [(12, "xyz", {}), (12, "xyz", {0: "z", 2: "x"}), (3, "xyz", {0: "z"}), (5, "vwxyz", {}), (4, "x", {})],
)
def test_assignment_is_even_repeatable_and_keeps_what_is_fixed(routers, machines, fixed):
    network = generators.ring(Draft("ring", MapOptions(hosts=2)), routers=routers)
    for at, machine in fixed.items():
        network.nodes[at] = replace(network.nodes[at], machine=machine)
    with edge_pipes(None) as pipes:
        assigned = assign(network, list(machines), pipes)
        assert assign(network, list(machines), pipes) == assigned
    nodes = assigned.nodes
    assert Counter(node.machine for node in nodes if node.is_host) == dict.fromkeys(
        machines, 2 * routers // len(machines)
    )
    assert all(nodes[at].machine == machine for at, machine in fixed.items())
    assert all(nodes[e.first].machine == nodes[e.second].machine for e in assigned.edges if nodes[e.first].is_host)


def test_check_describes_a_map(run):
    write_map("a r1 profile 3g", "b r1 SHARED bw 1Gbit/s delay 1.5", "c d delay 2; one_way = true")
    assert run("topology check map").splitlines() == [
        "netconfig TOML: 4 hosts, 1 router, 3 edges, 4 pipes",
        "  parts       2, with no way between them",
        "  rate        768 kbit/s to 1 Gbit/s; unlimited pipes: 1",
        "  delay       1.5 ms to 150 ms, one way",
        "  hosts       a, b, c, d",
        "note: edges without a speed, left unlimited (--bw sets one): 1",
    ]


def test_files_are_found_from_the_maps_directory_also_after_converting(run):
    write_map("a r1 profile mine.toml", "b r1 profile 3g")
    for directory in ("here", "there"):
        Path(directory).mkdir()
    Path("map").rename("here/map")
    Path("here/mine.toml").write_text('in = "delay 7ms"\nout = "delay 8ms"')
    run("topology convert here/map -o there/map")
    assert '"profile ../here/mine.toml"' in Path("there/map").read_text()
    pipes = run("topology check there/map --json")["edges"][0]["pipes"]
    assert [pipe["delay_ns"] for pipe in pipes] == [8_000_000, 7_000_000]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("check", "lacks its MAP"),
        ("check absent", "file 'absent': it cannot be read"),
        ("check map", "file 'map', the edge from 'b' to 'r1': "),
        ("check map --bw '1Mbit/s plr 1'", "--bw: "),
        ("check map -o out", "-o has no meaning for 'topology check'"),
        ("check map --distill walk-in", "unknown --distill 'walk-in'"),
        ("check map --machines a,a", "names a machine twice"),
        ("check radio --machines a,b", "cannot be spread over machines"),
        ("check radio --distill last-mile", "no paths to collapse"),
        ("check slow", "the radio: its link needs bw"),
        ("check managed", "the radio: besides bw, its link takes only"),
        ("check lopsided", "the radio: its profile differs between the directions"),
        ("convert radio -o radio", "would overwrite"),
        ("generate rign", "did you mean 'ring'"),
        ("generate star --routers 3", "--routers has no meaning for 'topology generate star'"),
        ("generate ring --routers 0", "give 1 or more"),
        ("generate ring --link 'profile none-such'", "--link: unknown profile"),
        ("generate ring --routers 999999999999", "more than the limit of 200000"),
        ("generate star --hosts 1500 --distill end-to-end", "1124250 edges, more than the limit"),
    ],
)
def test_mistakes_are_refused(run, command, message):
    write_map("a r1 delay 1", "b r1 bw fast")
    Path("radio").write_text(RADIO)
    for name, link in {"slow": "delay 1", "managed": "bw 2Mbit/s codel", "lopsided": "profile adsl"}.items():
        Path(name).write_text(RADIO.replace("bw 2Mbit/s", link))
    assert message in run(f"topology {command}", status=2)


@pytest.mark.parametrize(
    ("content", "flags", "words"),
    [
        (RADIO, "", {"near", "far", "range, 250 m"}),
        ("from,to,bw_mbps\nx,y,1\ny,z,50\n", "--machines m1,m2", {"x", "z", "1 Mbit/s", "50 Mbit/s", "on m2"}),
        ('graph [ node [ id 0 label "$a^b$" ] ]', "--as map", {"a-b", "host", "router"}),
    ],
)
def test_plot_recognises_and_labels_a_map(run, content, flags, words):
    Path("map").write_text(content)
    assert run(f"plot map -o map.svg {flags} --json")["kind"] == "map"
    assert words <= {each.text for each in ElementTree.parse("map.svg").iter("{http://www.w3.org/2000/svg}text")}


@pytest.mark.parametrize("most", [1, 1000])
def test_a_layout_gives_each_node_a_place_of_its_own(most, monkeypatch):
    monkeypatch.setattr(map_layout, "MAX_STRESS_NODES", most)
    network = generators.transit_stub(Draft("map", MapOptions(hosts=30)), transit_routers=2)
    places, _ = map_layout.lay_out(network)
    assert np.isfinite(places).all()
    assert len(np.unique(places.round(6), axis=0)) == len(network.nodes)


def test_a_map_across_the_pacific_stays_in_one_piece():
    cities = "".join(f" node [ id {at} Longitude {east} Latitude 0 ]" for at, east in enumerate((140, -158, -122)))
    places, guessed = map_layout.lay_out(read_map("map", MapOptions(), content=f"graph [{cities} ]".encode()))
    assert (places[3:, 0].tolist(), guessed) == ([0, 62, 98], 0)
