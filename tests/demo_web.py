"""`make demo-web`: the dashboard of a throw-away node on which three users have live traffic."""

import argparse
import itertools
import signal
import socket
import socketserver
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tests.support.hosts import User
from tests.support.installation import installed_programs
from tests.support.lab import ALICE, BOB, CAROL, PEER_V4, Lab
from tests.support.traffic import Flow, tcp_flow
from tests.support.web import PORT, URL, login_url, start_dashboard, token_of

LINKS = (
    (ALICE, 443, "client 80,443 profile 3g"),
    (ALICE, 5201, f"client 5201@{PEER_V4} profile 802.11g-24 SHARED snr 15 fading 3 delay 4ms fq_codel"),
    (BOB, 22, "client 22 profile adsl IN plr 0.5%"),
    (CAROL, 8080, "client 8080 profile satellite-geo"),
)
# Seconds of sending and of rest, in turn.
DOWNLOADS, UPLOADS = (22, 9, 14, 6), (7, 21)


def keep_busy(flow: Flow, from_server: bool, spells: tuple[int, ...]) -> None:
    sender, receiver = (flow.server, flow.client) if from_server else (flow.client, flow.server)
    for end in (sender, receiver):
        end.settimeout(None)
    # So that a rest begins when the program stops writing.
    sender.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, 16384)

    def send() -> None:
        with suppress(OSError):
            for is_sending, seconds in zip(itertools.cycle((True, False)), itertools.cycle(spells)):
                deadline = time.monotonic() + seconds
                while is_sending and time.monotonic() < deadline:
                    sender.sendall(bytes(16384))
                time.sleep(max(0, deadline - time.monotonic()))

    threading.Thread(target=send, daemon=True).start()
    threading.Thread(target=_pump, args=(receiver, None), daemon=True).start()


def _pump(source: socket.socket, sink: socket.socket | None) -> None:
    with suppress(OSError):
        while data := source.recv(1 << 16):
            if sink:
                sink.sendall(data)
        if sink:
            sink.shutdown(socket.SHUT_WR)


@contextmanager
def relay(user: User, port: int) -> Iterator[int]:
    """Lets this machine's browser reach the node's loopback, as ssh -L would. Gives the port here."""

    class Forward(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with user.acting():
                inner = socket.create_connection(("127.0.0.1", PORT))
            with inner:
                threading.Thread(target=_pump, args=(self.request, inner), daemon=True).start()
                _pump(inner, self.request)

    class Relay(socketserver.ThreadingTCPServer):
        allow_reuse_address = daemon_threads = True

    with Relay(("127.0.0.1", port), Forward) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def populate(lab: Lab) -> None:
    node = lab.node
    node.start_backend(log=node.directory / "log")
    members = {"this node": URL, "a node that is off": "http://127.0.0.1:9"}
    token = token_of(node.root, "--read-only --name fleet")
    tables = (f'[[nodes]]\nname = "{name}"\nurl = "{url}"\ntoken = "{token}"\n' for name, url in members.items())
    start_dashboard(node, f"--fleet {node.write('fleet.toml', ''.join(tables))}")
    for number, (uid, port, command) in enumerate(LINKS):
        node.user(uid).netconfig(command)
        for from_server, spells in ((True, DOWNLOADS), (False, UPLOADS)):
            flow = tcp_flow(node.user(uid), lab.peer.root, PEER_V4, port)
            keep_busy(flow, from_server, tuple(seconds + 2 * number for seconds in spells))


def main() -> None:
    parser = argparse.ArgumentParser(prog="make demo-web ARGS=...")
    parser.add_argument("--port", type=int, default=0, help="on this machine's loopback (default: a free one)")
    parser.add_argument("--minutes", type=float, default=60, help="how long it runs (default: %(default)s)")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with suppress(KeyboardInterrupt), installed_programs() as programs, Lab(programs) as lab:
        populate(lab)
        with relay(lab.node.root, arguments.port) as port:
            print("Each link below works once, within five minutes. A second one needs a private window.")
            for role, user in (("a user", lab.node.user(ALICE)), ("the administrator", lab.node.root)):
                print(f"As {role}: {login_url(user, f'--url http://127.0.0.1:{port}')}")
            print(f"Ctrl-C ends it, as do {arguments.minutes:g} minutes.", flush=True)
            time.sleep(60 * arguments.minutes)


if __name__ == "__main__":
    main()
