"""What the dashboard, the metrics and the audit log tell an administrator is whole and true."""

import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import pytest
from playwright.sync_api import expect

from netconfig_webui.pages import PAGES
from tests.support.browser import follow
from tests.support.checks import stopped, wait_until
from tests.support.lab import ALICE, BOB, PEER_V4
from tests.support.node import admin
from tests.support.topology import PAIR, Topology
from tests.support.traffic import offer, udp_flow
from tests.support.web import URL, Web, login_url, start_dashboard, token_of

ENGINE_DOWN = "The emulation engine is down"
A_RATE = re.compile(r"[1-9][\d.]* [kM]bit/s")


@pytest.fixture
def node(lab):
    """Its users have accounts, and its engine is the test's to kill."""
    entries = "".join(f"{name}:x:{uid}:{uid}::/:/bin/sh\n" for name, uid in (("root", 0), ("ann", ALICE), ("ben", BOB)))
    lab.node.run(f"mount --bind {lab.node.write('passwd', entries)} /etc/passwd")
    lab.node.engine = lab.node.start_engine()
    lab.node.start_backend("--separate-engine")
    return lab.node


@contextmanager
def sending(*senders):
    """Each is a socket with its packets a second, of 1000 bytes."""
    done = Event()

    def send(sender, per_second):
        for _ in range(600):
            if not done.is_set():
                offer(sender, 972, per_second, 0.1)

    with ThreadPoolExecutor() as pool:
        for each in senders:
            pool.submit(send, *each)
        try:
            yield
        finally:
            done.set()


def test_a_slivers_load_has_its_topologies_and_the_heaviest_comes_first(dashboard, visit, node, alice, bob, peer):
    for port in (6999, 7000):
        alice.netconfig(f"client {port} OUT delay 1")
    light, heavy = udp_flow(alice, peer.root, PEER_V4, 7000), Topology(bob, PAIR).flow("a", "b")
    web, page = Web(node, token_of(node.root)), visit(login_url(node.root))
    rows = page.locator("tbody tr")

    def are_measured():
        samples = re.findall(r'^netconfig_sliver_thr\S+account="(\w+)"\S+ (\S+)', web.send("GET /metrics").text, re.M)
        rates = {account: 8 * float(rate) for account, rate in samples}
        return 6e6 < rates["ben"] < 10e6 and 6e5 < rates["ann"] < 10e5

    with sending((light.client, 100), (heavy.client, 1000)):
        wait_until("the metrics have both loads", are_measured, timeout=30)
        assert [line.split()[0] for line in node.run("netconfig admin slivers").splitlines()[1:3]] == ["ben", "ann"]
        expect(rows).to_contain_text([re.compile(r"^ben.*Mbit/s"), re.compile(r"^ann.*kbit/s")])
        page.get_by_label("Order").select_option("By name")
        expect(rows).to_contain_text(["ann", "ben"])
        follow(page.get_by_role("link", name="All links"))
        expect(rows).to_contain_text([re.compile(r"^annclient 7000.*kbit/s"), "annclient 6999"])
        follow(page.get_by_role("link", name="All topologies"))
        expect(rows).to_contain_text([re.compile(r"^tben.*Mbit/s")])
        page.get_by_role("searchbox").fill("ann")
        expect(page.get_by_text("No topology fits")).to_be_visible()


def test_every_page_tells_of_a_dead_engine_or_backend_and_keeps_no_live_figure(dashboard, visit, node, alice, peer):
    alice.netconfig("client 7000 OUT delay 1")
    of_node, of_links = visit(login_url(node.root)), visit(login_url(alice))
    with sending((udp_flow(alice, peer.root, PEER_V4, 7000).client, 100)):
        for figures in (of_node.locator("tbody"), of_links.locator("figcaption").first):
            expect(figures).to_contain_text(A_RATE)
        node.stop_backend()
        for page in (of_node, of_links):
            expect(page.get_by_role("alert")).to_contain_text("netconfigd, is not answering")
            assert not re.search(f"{A_RATE.pattern}|Running|Keeping up|kept up", page.locator("main").inner_text())
        node.start_backend("--separate-engine")
        expect(of_node.locator("tbody")).to_contain_text(A_RATE)
        node.engine.kill()
        for page in (of_node, of_links):
            expect(page.get_by_role("alert")).to_contain_text(ENGINE_DOWN)
        expect(of_links.locator(".pill")).to_have_text("Degraded: engine down")
        for page in (of_node, of_links):
            expect(page.locator("main")).not_to_contain_text(A_RATE)
    assert admin(node, "slivers")["slivers"][0]["load"] == {"throughput_bps": 0, "packets_per_second": 0}
    for each in PAGES:
        of_node.goto(URL + each.path)
        expect(of_node.get_by_role("alert")).to_contain_text(ENGINE_DOWN)


def test_a_stuck_engine_or_dashboard_is_an_outage_too(visit, node, alice):
    dashboard = start_dashboard(node)
    alice.netconfig("client 7000 OUT delay 1")
    page, web = visit(login_url(node.root)), Web(node, token_of(node.root))
    expect(page.locator("main")).to_contain_text("Running")
    with stopped(dashboard.pid):
        expect(page.get_by_role("alert")).to_contain_text("slow to answer", timeout=10_000)
        expect(page.locator("main")).not_to_contain_text("Running")
    with stopped(node.engine.pid):
        expect(page.get_by_role("alert")).to_contain_text(ENGINE_DOWN, timeout=30_000)
        for _ in range(10):
            assert web.send("GET /healthz").status == 503
            page.wait_for_timeout(100)


def test_a_verdict_has_its_reason_and_its_episodes_are_on_the_charts(dashboard, visit, node, alice):
    alice.netconfig("client 7000 OUT delay 1")
    page = visit(login_url(alice))
    chart = page.locator("figure").first
    expect(chart).to_have_attribute("data-episodes", "0")
    node.run("ip route add 224.0.0.0/4 dev eth0")
    sender = alice.open_socket(socket.AF_INET, socket.SOCK_DGRAM)
    sender.bind(("0.0.0.0", 7000))
    for _ in range(12):
        sender.sendto(b"x", ("224.1.2.3", 7000))
    expect(page.locator(".pill")).to_have_text("Degraded earlier: not emulated (multicast)")
    expect(page.get_by_role("article")).to_contain_text("Packets that were not emulated: 12 (multicast)")
    expect(page.locator("figure", has_text="Drops by cause")).to_contain_text("not emulated")
    expect(chart).to_have_attribute("data-episodes", "1")
    # The dark red of an episode's label.
    has_mark = """(canvas) => canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data.some(
        (red, at, data) => at % 4 === 0 && red > 150 && data[at + 1] < 50 && data[at + 2] < 50 && data[at + 3] > 100)"""
    assert chart.locator("canvas").evaluate(has_mark)
    admin(node, "suspend ann")
    expect(page.locator(".pill")).to_have_text("Degraded: suspended")


def test_a_traces_capacity_is_drawn_before_any_traffic(dashboard, visit, node, alice):
    trace = node.write("steady.csv", "time_s,bw_mbps\n0,3\n600,3\n")
    alice.netconfig(f"client 7000 IN trace {trace} OUT trace {trace} trace-start first-packet")
    caption = visit(login_url(alice)).locator("figcaption").first
    expect(caption).to_contain_text(re.compile("Down 0 bit/s.*Capacity 3 Mbit/s.*Up 0 bit/s.*Capacity 3 Mbit/s"))


def test_the_audit_log_names_the_person_and_is_filtered_by_all_at_once(dashboard, visit, node, alice, bob):
    def sudo(command):
        return node.root.run(f"netconfig {command}", env={"SUDO_UID": str(BOB), "SUDO_USER": "ben"}).stdout

    alice.netconfig(f"client 80 IN delay 1 seed 1{BOB}1")
    alice.netconfig("client 8080 IN delay 1")
    sudo("client 80,443 IN plr 1% --sliver ann")
    new = {"type": "client", "selector": "81", "link": "IN"}
    Web(node, token_of(alice)).ask("POST /links", new)
    Web(node, sudo("login --token").strip()).ask("POST /links?sliver=ann", new)
    topology = Topology(bob, PAIR)
    topology.command("fail", "a b")
    topology.command("set", "a b OUT delay 9ms")

    def found(flags):
        entries = reversed(admin(node, f"audit {flags}")["entries"])
        return [f"{each['actor']} {each['via']} {each['link']}" for each in entries]

    by_sudo, by_token = "ben sudo client 80,443", "ben token client 81"
    assert found("ann --link client") == [
        *("ann command client 80", "ann command client 8080", by_sudo, "ann token client 81", by_token)
    ]
    assert found("ann --actor ben") == found(f"ann --search {BOB}") == [by_sudo, by_token]
    assert found("ann --actor ben --link 80 --since 1h") == found("--search 'ben 80'") == [by_sudo]
    assert found("ann --link 'client 443'") == [by_sudo]
    assert found("ann --actor ben --until 1h") == []
    assert "ben (sudo)" in node.run("netconfig admin audit ann")
    failed, changed = (each["settings"] for each in admin(node, "audit --action 'topology changed'")["entries"][::-1])
    assert failed == "failed the edge between a and b"
    assert re.fullmatch("set a to b: delay 9ms.*, and b to a: delay 5ms.*", changed)
    assert "seed" not in changed

    page = visit(login_url(node.root))
    follow(page.get_by_role("link", name="Audit log"))
    for label, text in (
        ("Sliver", "ann"),
        ("Done by", "ben"),
        ("Link or topology", "80"),
        ("From", "2020-01-01T00:00"),
    ):
        page.get_by_label(label, exact=True).fill(text)
    page.get_by_role("searchbox").fill("1%")
    expect(page.locator("tbody tr")).to_have_text([re.compile(r"anncreatedben \(sudo\)client 80,443 IN plr 1%")])
    with page.expect_download() as download:
        page.get_by_text("Export CSV").click()
    assert download.value.path().read_text().splitlines()[1].endswith(f'"ann","ben","{BOB}","sudo"')
    page.get_by_label("To", exact=True).fill("2020-01-02T00:00")
    expect(page.get_by_text("No entry fits")).to_be_visible()


def test_the_fleet_page_gives_the_reason_when_it_is_in_roots_ruleset(visit, node):
    node.run("ip link add left type veth peer right")
    node.ipfw("wire 1 config left right")
    node.run("ip link delete left")
    member = f'[[nodes]]\nname = "n"\nurl = "{URL}"\ntoken = {json.dumps(token_of(node.root, "--read-only"))}'
    start_dashboard(node, f"--fleet {node.write('fleet.toml', member)}")
    page = visit(login_url(node.root))
    follow(page.get_by_role("link", name="Fleet"))
    expect(page.locator("tbody tr")).to_contain_text(re.compile("Needs attention.*left"))
