"""One user who takes every quota, and then keeps doing one dear thing. It runs as that user, on the installed wheel."""

import itertools
import json
import os
import socket
import struct
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import netconfig

LINKS, PORTS_IN_LINK, STATES, SETTINGS = 98, 15, 250, 128
JITTERY_EDGES = 3800
FLOOD_PORT, FIRST_PORT = 9, 10_000
MONTH_SECONDS = 30 * 86_400
UDP_SEGMENT = 103
# The benchmark's peer drops what comes for it, and answers nothing.
SILENT = "192.0.2.99"

client = netconfig.Client()


def restless_graph() -> str:
    """Each state lasts a millisecond, and leads to one of eight at random."""
    lines = []
    for state in range(STATES):
        following = " ".join(f"s{(state + step) % STATES}" for step in range(1, 9))
        link = f"bw {10 + state % SETTINGS}Mbit/s delay 20ms jitter 2ms"
        lines += [f"state s{state}", f"link {link}", "dwell 1ms", f"next {following}"]
    return "\n".join(lines)


def jittery_map(edges: int = JITTERY_EDGES) -> str:
    routers = [f"r{number}" for number in range(edges // 2)]
    pairs = [(router, routers[number - step]) for number, router in enumerate(routers) for step in (1, 7)]
    listed = ", ".join(f'{{ from = "{one}", to = "{other}" }}' for one, other in pairs)
    head = f'version = 1\nlink = "bw 100Mbit/s delay 5ms jitter 1ms"\nrouters = {json.dumps(routers)}\n'
    return f'{head}edges = [{listed}]\n[hosts]\na = {{ router = "r0" }}\nb = {{ router = "r9" }}\n'


def table(salt: int) -> str:
    return " ".join(str((number * 7 + salt) % 16_000 - 8000) for number in range(4096))


def full_document(seed: int, links: int) -> dict[str, Any]:
    """So many links that play the first link's graph, and that started a month ago."""
    document = client.export()
    graph = next(name for name, text in document["tables"].items() if text.startswith("state"))
    pipe = {"options": f"trace {graph} trace-start {int(time.time()) - MONTH_SECONDS} trace-seed {seed}"}
    document["links"] = [link for link in document["links"] if link["selector"] == str(FLOOD_PORT)]
    for link in range(links):
        ports = ",".join(str(FIRST_PORT + 2 * (link * PORTS_IN_LINK + place)) for place in range(PORTS_IN_LINK))
        document["links"].append({"type": "client", "selector": ports, "pipes": {"in": pipe, "out": pipe}})
    return document


def take_every_quota() -> None:
    """The node's caps may refuse some of it."""
    Path("restless.states").write_text(restless_graph())
    Path("jittery.toml").write_text(jittery_map())
    client.configure("client", FLOOD_PORT, "OUT delay 60s duplicate 50%")
    client.configure("client", FIRST_PORT, "OUT trace restless.states")
    for links in (LINKS, LINKS // 2, LINKS // 4, LINKS // 8):
        with suppress(netconfig.NotPermittedError):
            client.apply(full_document(0, links))
            break
    client.configure("service", "any", "IN delay 1ms")
    with suppress(netconfig.NotPermittedError):
        for number in range(100):
            add_profile(number, number)
    with suppress(netconfig.NotPermittedError):
        for number in range(4):
            client.topologies.up("jittery.toml", f"t{number}")


def add_profile(number: int, salt: int) -> None:
    Path("shape.dist").write_text(table(salt))
    Path("shape.toml").write_text('in = "delay 90ms jitter 1ms distribution shape.dist"')
    client.add_profile(f"p{number}", "shape.toml")


def apply_anew(turn: int) -> None:
    client.apply(full_document(turn + 1, len(client.links()) - 2))


def read_everything(_: int) -> None:
    for read in (client.links, client.export, client.ipfw_pipes, client.profiles, client.doctor):
        read()
    client.topologies.show("t0")


def upload(turn: int) -> None:
    Path("long.bin").write_bytes(struct.pack("<I", 1 << 30 | turn + 1) * (16 << 20))
    client.configure("server", 1, "IN trace long.bin trace-per-flow")


def replace_topology(_: int) -> None:
    client.topologies.down("t3")
    client.topologies.up("jittery.toml", name="t3")


def change_topology(turn: int) -> None:
    verb = "restore" if turn % 2 else "fail"
    client.topologies.change("t0", *(f"{verb} r{number}" for number in range(10, 1800, 3)))


def replace_profile(turn: int) -> None:
    add_profile(0, 1000 + turn)


def send_junk(_: int) -> None:
    with socket.socket(socket.AF_UNIX) as channel:
        channel.connect(os.environ["NETCONFIG_SOCKET"])
        channel.sendall(b'{"version":1,"op":"apply","document":{"links":[' + b"0.1," * 1_000_000 + b"0]}}\n")
        channel.recv(1000)
    time.sleep(0.01)


def ping_and_stir_graphs(_: int) -> None:
    with socket.socket(type=socket.SOCK_DGRAM, proto=socket.IPPROTO_ICMP) as pinger:
        for sequence in range(1000):
            pinger.sendto(struct.pack("!2B3H", 8, 0, 0, 0, sequence), (SILENT, 0))
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        for link in range(LINKS):
            sender.sendto(bytes(3000), (SILENT, FIRST_PORT + 2 * link * PORTS_IN_LINK))


def flood(_: int) -> None:
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.setsockopt(socket.SOL_UDP, UDP_SEGMENT, 36)
        for _ in range(1000):
            sender.sendto(bytes(36 * 64), (SILENT, FLOOD_PORT))


DEEDS: list[Callable[[int], None]] = [
    *(apply_anew, apply_anew, read_everything, upload, replace_topology),
    *(change_topology, replace_profile, send_junk, ping_and_stir_graphs, flood),
]


def main() -> None:
    """Takes the deed's number, the directory to work in, and the file whose presence keeps it going."""
    deed, signal_file = DEEDS[int(sys.argv[1])], Path(sys.argv[3])
    os.chdir(sys.argv[2])
    take_every_quota()
    print("ready", flush=True)
    while not signal_file.exists():
        time.sleep(0.1)
    done = refused = 0
    for turn in itertools.takewhile(lambda _: signal_file.exists(), itertools.count()):
        try:
            deed(turn)
            done += 1
        except netconfig.NotPermittedError:
            refused += 1
    print(f"{deed.__name__.replace('_', ' ')}: {done} times, {refused} refused", flush=True)


if __name__ == "__main__":
    main()
