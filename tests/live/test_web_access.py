"""The ways to the dashboard, as the manual sets them up, among strangers on the same machine."""

import http.server
import re
import resource
import socket
import threading
from contextlib import suppress

import pytest
from playwright.sync_api import expect

from netconfig_webui.server import MAX_CONNECTIONS
from tests.support.browser import press, visiting
from tests.support.checks import wait_until
from tests.support.hosts import read_line
from tests.support.installation import CHECKOUT
from tests.support.lab import ALICE, BOB, NODE_V4
from tests.support.manual import blocks
from tests.support.traffic import tcp_listener, wait_for_listener
from tests.support.web import PORT, URL, WEB_UID, Web, login_url, start_dashboard, token_of

SERVERS = CHECKOUT / "build/servers"
MANUAL = list(blocks(CHECKOUT / "docs/dashboard.md"))
TUNNELS = [line for _, _, text in MANUAL for line in text.splitlines() if line.startswith("ssh ")]
UNIX_SOCKET = "/run/netconfig-web.sock"
# What a stranger sends on each connection before falling silent.
STALLS = {
    "idle": b"",
    "half a header": b"GET / HTTP/1.1\r\nHost: x\r\nX-Slow: ",
    "half a body": b"POST /api/v1/links HTTP/1.1\r\nHost: x\r\nContent-Length: 1000\r\n\r\n{",
    "never reading": 100 * b"GET /static/uplot/uPlot.iife.min.js HTTP/1.1\r\nHost: x\r\n\r\n",
}


def start_server(host, command):
    libraries = ":".join(map(str, SERVERS.glob("**/lib/*-linux-gnu")))
    host.root.start(f"{SERVERS}/usr/sbin/{command}", env={"LD_LIBRARY_PATH": libraries})


def create_a_link(page, alice):
    press(page, "New link")
    page.get_by_label("Start from a profile").select_option("3g")
    press(page, "Create it")
    expect(page.get_by_role("article")).to_contain_text("from 3g")
    assert alice.link()["selector"] == "80,443"


def test_a_browser_sends_a_strangers_port_nothing_secret_and_its_page_can_get_nothing(dashboard, visit, alice, bob):
    received = []

    class Stranger(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            received.append(str(self.headers))
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()

        def log_message(self, *_):
            pass

    with bob.acting():
        server = http.server.ThreadingHTTPServer(("127.0.0.1", 9000), Stranger)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with server:
        page = visit(login_url(alice))
        expect(page.get_by_text("No links yet")).to_be_visible()
        assert (page.url, page.context.cookies()) == (f"{URL}/", [])
        page.evaluate("location.assign('http://127.0.0.1:9000/')")
        page.wait_for_url("http://127.0.0.1:9000/")
        assert page.evaluate("localStorage.length + sessionStorage.length") == 0
        # Its page sends the browser to a login link of the stranger's own.
        page.evaluate("(url) => location.assign(url)", login_url(bob))
        expect(page.get_by_text("Go on only if you made it yourself")).to_be_visible()
        server.shutdown()
    assert received
    assert not re.search("nc_|cookie|token|authorization", "".join(received), re.IGNORECASE)
    page.goto(URL)
    expect(page.locator("#who")).to_have_text(str(ALICE))


def test_a_second_login_ends_the_first_session_and_every_tab_follows(dashboard, visit, alice, bob):
    for user, port in ((alice, 1), (bob, 2)):
        user.netconfig(f"client {port} IN delay 1")
    first = visit(login_url(alice))
    expect(first.get_by_role("heading", name="client 1")).to_be_visible()
    second = first.context.new_page()
    second.goto(login_url(bob))
    expect(first.get_by_role("heading", name="client 2")).to_be_visible()
    expect(first.locator("#who")).to_have_text(str(BOB))
    press(second, "Log out")
    for page in (first, second):
        expect(page.get_by_role("heading", name="Log in")).to_be_visible()
    assert [user.netconfig("login --list").stdout for user in (alice, bob)] == ["no tokens\n"] * 2
    first.get_by_label("Or paste the link here").fill(login_url(alice))
    press(first, "Log in")
    expect(first.get_by_role("heading", name="client 1")).to_be_visible()


@pytest.mark.parametrize("stall", STALLS)
def test_a_strangers_connections_push_out_only_their_own(node, alice, bob, stall):
    node.run("chmod 1777 /run")
    start_dashboard(node, f"--listen 127.0.0.1:{PORT} --listen {UNIX_SOCKET}")
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # The oldest and most silent connection of all is the one that must last.
    patient = alice.open_socket(socket.AF_INET, socket.SOCK_STREAM)
    patient.connect(("127.0.0.1", PORT))
    patient.sendall(b"GET /healthz HTTP/1.1\r\n")
    for number in range(MAX_CONNECTIONS + 200):
        connection = bob.open_socket(socket.AF_INET, socket.SOCK_STREAM)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2048)
        connection.bind((f"127.1.{number // 200}.{number % 200 + 1}", 0))
        connection.connect(("127.0.0.1", PORT))
        with suppress(ConnectionError):
            connection.sendall(STALLS[stall])
    token = token_of(alice)
    for way in ("", f"--unix-socket {UNIX_SOCKET}"):
        listed = alice.run(f"curl -sSf --max-time 8 {way} -H 'Authorization: Bearer {token}' {URL}/api/v1/links")
        assert '"total":0' in listed.stdout
    patient.sendall(b"Host: x\r\n\r\n")
    assert patient.recv(100).startswith(b"HTTP/1.1 200")


def test_a_strangers_unfinished_uploads_leave_room_in_the_spool(node, alice, bob):
    node.run("mkdir /run/spool", "mount -t tmpfs -o size=256M,mode=1777 tmpfs /run/spool")
    assert read_line(node.user(WEB_UID).start("netconfig-web", env={"TMPDIR": "/run/spool"})) == "ready"
    for _ in range(26):
        connection = bob.open_socket(socket.AF_INET, socket.SOCK_STREAM)
        connection.connect(("127.0.0.1", PORT))
        with suppress(ConnectionError):
            connection.sendall(b"POST /api/v1/links HTTP/1.1\r\nContent-Length: 12000000\r\n\r\n" + bytes(11_000_000))
    assert int(node.run("df --block-size=1M --output=avail /run/spool").split()[-1]) > 40
    padded = b'{"type": "client", "selector": "80", "link": "IN"' + b" " * 5_000_000 + b"}"
    assert Web(node, token_of(alice)).attempt("POST /links", padded).status == 201


def test_through_the_manuals_nginx_with_tls(node, peer, alice):
    (server_block,) = (text for _, language, text in MANUAL if language == "nginx")
    files = node.directory
    node.run(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=node1.example.org "
        f"-keyout {files}/node1.key -out {files}/node1.pem"
    )
    temporary = "".join(
        f"{kind}_temp_path /run/{kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    site = re.sub(r"/etc/ssl/\w+", str(files), server_block)
    config = node.write(
        "nginx.conf", f"daemon off; pid /run/nginx.pid; events {{}} http {{ access_log off; {temporary} {site} }}"
    )
    start_dashboard(node, "--trusted-proxy 127.0.0.1")
    start_server(node, f"nginx -e stderr -c {config}")
    wait_for_listener(node, 443)
    with visiting(peer) as visit:
        page = visit(login_url(alice, f"--url https://{NODE_V4}"), ignore_https_errors=True)
        create_a_link(page, alice)
        press(page, "Edit")
        page.get_by_role("group", name="Down").get_by_label("Delay").fill("7ms")
        press(page, "Change it in place")
        expect(page.locator(".pipe.in")).to_contain_text("7 ms")
        press(page, "Log out")
        expect(page.get_by_role("heading", name="Log in")).to_be_visible()
        assert page.url == f"https://{NODE_V4}/login"


@pytest.mark.parametrize("command", TUNNELS, ids=["port", "unix socket"])
def test_through_the_manuals_ssh_tunnel_to_the_units_sockets(node, peer, alice, command):
    unit = (CHECKOUT / "deploy/systemd/netconfig-web.socket").read_text()
    places = " ".join(f"--listen={place}" for place in re.findall("^ListenStream=(.*)", unit, re.MULTILINE))
    as_its_user = f"setpriv --reuid={WEB_UID} --regid={WEB_UID} --clear-groups netconfig-web"
    node.root.start(f"systemd-socket-activate {places} --setenv=NETCONFIG_SOCKET {as_its_user}")
    wait_until("the sockets are held", lambda: node.root.run(f"chmod 666 {UNIX_SOCKET}", check=False).returncode == 0)
    for address in ("127.0.0.1", "::1"):
        with pytest.raises(OSError, match="in use"):
            tcp_listener(node.user(BOB), address, PORT)

    files = node.directory
    accounts = f"root:x:0:0::/:/bin/sh\nsshd:x:990:990::/:/bin/false\nann:x:{ALICE}:{ALICE}::/:/bin/sh\n"
    node.run(f"mount --bind {node.write('passwd', accounts)} /etc/passwd", "mkdir /run/sshd")
    node.run(*(f"ssh-keygen -q -t ed25519 -N '' -f {files}/{name}" for name in ("host", "user")))
    environment = " ".join(f"{name}={node.environment[name]}" for name in ("PATH", "NETCONFIG_SOCKET"))
    settings = f"HostKey {files}/host\nAuthorizedKeysFile {files}/user.pub\nStrictModes no\nSetEnv {environment}\n"
    start_server(node, f"sshd -D -e -f {node.write('sshd_config', settings)}")
    wait_for_listener(node, 22)
    options = f"Hostname {NODE_V4}\nUser ann\nIdentityFile {files}/user\nStrictHostKeyChecking no\n"
    config = peer.write("ssh_config", f"{options}UserKnownHostsFile /dev/null\n")
    # The shell at the far end lasts while its input is open.
    tunnel = peer.root.start(["sh", "-c", "sleep 120 | " + command.replace("ssh", f"ssh -F {config}", 1)])
    with visiting(peer) as visit:
        page = visit(read_line(tunnel))
        create_a_link(page, alice)
        expect(page.locator("#who")).to_have_text("ann")
