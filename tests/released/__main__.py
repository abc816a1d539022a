"""Has an installed release write one of everything that users store.

As root: unshare --uts sh -c 'hostname node && python -m tests.released PROGRAMS tests/released/COMMIT'
"""

import argparse
import shutil
from pathlib import Path

from tests.support.lab import ALICE, BOB, PEER_V4, Lab
from tests.support.shaping import LINK
from tests.support.traffic import udp_flow
from tests.support.web import token_of

# In the throw-away node's own /run, since the saved ruleset names it.
STATE = "/run/state"
ROOTS_TRACES = "/run/roots-traces"
# The longest that a policy allows.
_LIFETIME = "3650days"
_FILES = {
    "series.csv": "time_s,down_delay_ms,up_delay_ms\n0,20,35\n3600,20,35\n",
    "stored.csv": "time_s,down_delay_ms,up_delay_ms\n0,20,35\n7200,20,35\n",
    "roots.csv": "time_s,delay_ms\n0,30\n3600,30\n",
    "graph.states": "state first\nlink IN delay 20ms OUT delay 35ms\ndwell 1s\nstate second\n"
    "link IN delay 20ms OUT delay 35ms queue 99\ndwell exponential 1s\n",
    "mine.toml": 'in = "trace stored.csv"\nout = "trace stored.csv"\n',
    "policy.toml": f'limits.max_lifetime = "{_LIFETIME}"\nreserved_ports = [8080]\n[slivers.{BOB}]\nlinks = 7\n',
    "pair.toml": 'version = 1\nedges = [{ from = "a", to = "b", link = "delay 20ms" }]\n[hosts.a]\n[hosts.b]\n',
}


def write_everything(lab: Lab, destination: Path) -> None:
    node, alice = lab.node, lab.node.user(ALICE)
    files = {name: node.write(name, text) for name, text in _FILES.items()}
    node.state_dir = Path(STATE)
    node.start_backend()
    alice.netconfig(f"client 7000 -t {_LIFETIME} {LINK}")
    alice.netconfig(f"client 7001 -t {_LIFETIME} IN trace {files['series.csv']} OUT trace {files['series.csv']}")
    alice.netconfig(f"client 7002 -t {_LIFETIME} IN trace {files['graph.states']} OUT trace {files['graph.states']}")
    alice.netconfig(f"profile add mine {files['mine.toml']}")
    udp_flow(alice, lab.peer.root, PEER_V4, 7000).delays()
    alice.netconfig(f"run profile 3g -- ping -c 2 {PEER_V4}")
    token_of(alice)
    node.run(f"netconfig admin suspend {BOB} --reason 'floods the node'", f"mkdir {ROOTS_TRACES}")
    node.run(f"netconfig trace convert {files['roots.csv']} {ROOTS_TRACES}/delay.json")
    node.ipfw("enable persist", f"pipe 1 config trace {ROOTS_TRACES}/delay.json", "add pipe 1 dst-port 7100 out")

    destination.mkdir()
    (destination / "export.json").write_text(alice.netconfig("export").stdout)
    (destination / "report.json").write_text(alice.netconfig("report last --json").stdout)
    node.run(f"netconfig admin backup {destination}/backup.db", f"rm -r {STATE}/backups")
    node.stop_backend()
    node.run(f"cp -r {STATE} {destination}/state", f"cp -r {ROOTS_TRACES} {destination}/roots-traces")
    for name in ("policy.toml", "pair.toml"):
        shutil.copy(files[name], destination)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tests.released")
    parser.add_argument("programs", type=Path, help="the directory of the release's installed programs")
    parser.add_argument("destination", type=Path, help="a new directory")
    arguments = parser.parse_args()
    with Lab(arguments.programs) as lab:
        write_everything(lab, arguments.destination.absolute())


if __name__ == "__main__":
    main()
