"""The HTTP API, in front of a real backend."""

import csv
import io
import json
import sys
import threading
from pathlib import Path
from unittest.mock import ANY

import pytest
from prometheus_client.parser import text_string_to_metric_families

from netconfig_webui.app import create_app
from netconfig_webui.fleet import Fleet
from tests.support.channel import link_fields
from tests.support.checks import assert_pace, wait_until
from tests.support.installation import CHECKOUT
from tests.support.lab import ALICE, BOB, PEER_V4
from tests.support.node import UNTHROTTLED
from tests.support.shaping import AT_CLIENT, LINK, UNSHAPED, assert_delays
from tests.support.traffic import send_burst, tcp_listener, udp_flow
from tests.support.web import URL, Web, start_dashboard, token_of

NEW = {"type": "client", "selector": "7000", "link": LINK}


@pytest.fixture
def as_alice(dashboard, alice):
    return Web(dashboard.host, token_of(alice))


@pytest.fixture
def as_root(dashboard, node):
    return Web(node, token_of(node.root))


def samples(web):
    families = text_string_to_metric_families(web.send("GET /metrics").text)
    return [sample for family in families for sample in family.samples]


def test_a_links_whole_life(as_alice, alice, peer):
    flow = udp_flow(alice, peer.root, PEER_V4, 7000)
    preview = as_alice.ask("POST /links?dry_run=true", NEW | {"link": "profile 3g IN plr 1%", "lifetime": "1h"})
    assert preview["command"] == "netconfig client 7000 profile 3g IN plr 1% -t 1h"
    assert list(map(preview["delivers"].get, ("down_bps", "round_trip_ns", "down_loss"))) == [1_600_000, 300e6, 0.01]
    assert_delays(flow, UNSHAPED)

    created = as_alice.attempt("POST /links", NEW | {"link": "IN delay 1", "lifetime": "1h"})
    (link,) = created.json["links"]
    path = f"/links/{link['id']}"
    (changed,) = as_alice.ask(f"PUT {path}", {"link": LINK})["links"]
    assert (created.status, changed["expires"]) == (201, link["expires"])
    assert_delays(flow, AT_CLIENT)
    owned = {"sliver": str(ALICE), "account": None, "load": ANY}
    assert as_alice.ask("GET /links") == {"links": [alice.link() | owned], "total": 1}
    assert as_alice.ask(f"POST {path}/refresh")["links"][0]["expires"] > link["expires"] + 80_000
    assert as_alice.ask(f"GET {path}/report")["link"]["matched"]
    as_alice.ask(f"POST {path}/reset")
    assert not as_alice.ask(f"GET {path}")["matched"]

    (report,) = as_alice.ask(f"DELETE {path}")["reports"]
    assert_delays(flow, UNSHAPED)
    assert as_alice.attempt(f"GET {path}").outcome == (404, "link_not_found")
    assert as_alice.ask(f"GET /reports/{report}")["end"] == "deleted"
    newest = as_alice.ask("GET /history")["entries"][0]
    assert (newest["action"], newest["token"]) == ("deleted", as_alice.ask("GET /session")["id"])


def test_the_series_tells_what_crossed_the_link_before_anyone_looked(as_alice, alice, peer):
    alice.netconfig("client 7000 OUT bw 1Mbit/s queue 500")
    send_burst(udp_flow(alice, peer.root, PEER_V4, 7000).client, 600)

    def has_drained():
        series = as_alice.ask(f"GET /links/{link_id}/series")["pipes"]["out"]
        return series if any(series["throughput_bps"]) and series["throughput_bps"][-1] == 0 else None

    link_id = alice.link()["id"]
    series = wait_until("the queue has drained", has_drained, timeout=30)
    assert_pace("throughput", sorted(series["throughput_bps"])[-2], 1e6, 0.15)
    assert (set(series["rate_bps"]), any(series["queue_drops_per_second"])) == ({1e6}, True)
    assert max(filter(None, series["queue_delay_ms"])) > 3000


def test_bad_input_gets_a_code_and_changes_nothing(as_alice, alice, node):
    secret = node.write("secret.toml", 'in = "delay 4321"')
    failures = {
        ("POST /links", json.dumps(NEW | {"link": "IN plr 5"})): (400, "bad_link"),
        ("POST /links", json.dumps(NEW | {"selector": "70000"})): (400, "bad_selector"),
        ("POST /links", json.dumps(NEW | {"lifetime": "1000days"})): (403, "limit_exceeded"),
        ("POST /links", json.dumps(NEW | {"link": "IN 'delay"})): (400, "bad_link"),
        ("POST /links", json.dumps(NEW | {"link": f"profile {secret}"})): (400, "unknown_profile"),
        ("POST /links", json.dumps(NEW | {"link": f"IN airtime {secret}"})): (400, "bad_link"),
        ("POST /links", json.dumps(NEW | {"uid": 0})): (400, "bad_request"),
        ("POST /links", "[" * 100_000): (400, "bad_request"),
        ("POST /links", " " * (7 << 20)): (413, "too_large"),
        ("POST /links?dryrun=true", json.dumps(NEW)): (400, "bad_request"),
        ("PUT /profiles/mine", json.dumps({"content": f'in = "airtime {secret}"'})): (400, "bad_profile"),
        ("GET /profiles/secret.toml", ""): (404, "not_found"),
        ("GET /links?limit=201", ""): (400, "bad_request"),
        ("PATCH /links", ""): (405, "method_not_allowed"),
        ("GET /nothing", ""): (404, "not_found"),
    }
    for (route, body), outcome in failures.items():
        reply = as_alice.attempt(route, body.encode())
        assert (reply.outcome, "4321" in reply.text) == (outcome, False), (route, body[:80], reply.text)
    assert alice.links() == []


def test_a_profile_is_uploaded_with_its_table(as_alice):
    content = 'in = "delay 9ms jitter 1ms distribution tables/t.dist"'
    stored = as_alice.attempt("PUT /profiles/mine", {"content": content, "files": {"t.dist": "-8192 0 0 8192\n" * 4}})
    assert (stored.status, as_alice.ask("GET /profiles/mine")["origin"]) == (201, "stored")
    assert "table:" in as_alice.ask("POST /links", NEW | {"link": "profile mine"})["links"][0]["pipes"]["in"]["options"]
    assert as_alice.ask("DELETE /profiles/mine")["action"] == "deleted"


def test_an_administrator_pages_searches_removes_and_suspends(as_root, as_alice, alice, bob):
    for user, port in ((alice, 1), (bob, 2), (alice, 3)):
        user.netconfig(f"client {port} IN delay 1")

    def listed(query):
        page = as_root.ask(f"GET /links?{query}")
        return [link["selector"] for link in page["links"]], page["total"]

    assert [listed(query) for query in ("limit=2", "offset=2", f"search={BOB}", "search=%25", f"sliver={ALICE}")] == [
        (["1", "3"], 3),
        (["2"], 3),
        (["2"], 1),
        ([], 0),
        (["1", "3"], 2),
    ]
    assert [each["name"] for each in as_root.ask("GET /admin/slivers?offset=1")["slivers"]] == [str(BOB)]
    assert "// client 2" in as_root.ask("GET /admin/ruleset?offset=1")["slivers"][0]["rules"][0]
    assert as_root.attempt(f"DELETE /links/{bob.link()['id']}").outcome == (400, "bad_request")
    assert as_root.ask(f"DELETE /links/{bob.link()['id']}?sliver={BOB}")["action"] == "removed"
    as_root.ask(f"PUT /admin/slivers/{ALICE}/suspension", {"reason": "floods"})
    assert as_alice.attempt("POST /links", NEW).outcome == (403, "not_permitted")
    as_root.ask(f"DELETE /admin/slivers/{ALICE}/suspension")
    assert len(as_root.ask(f"DELETE /admin/slivers/{ALICE}/links")["links"]) == 2


def test_a_search_for_a_users_name_finds_that_sliver_alone(node, alice):
    node.run(f"mount --bind {node.write('passwd', 'ann:x:4000:4000::/:/bin/sh')} /etc/passwd")
    start_dashboard(node)
    web = Web(node, token_of(node.root))
    for user in (alice, node.user(4000)):
        user.netconfig("client 80 IN")
    wait_until("the name is looked up", lambda: web.ask("GET /links?search=ann")["total"])
    assert [link["sliver"] for link in web.ask("GET /links?search=ann")["links"]] == ["4000"]
    assert [entry["sliver"] for entry in web.ask("GET /admin/audit?search=ann")["entries"]] == ["4000"]
    assert len(web.attempt("GET /admin/audit.csv?search=ann").text.splitlines()) == 2
    assert [" ann " in line for line in node.run("netconfig admin audit --search ann").splitlines()[1:]] == [True]


def test_the_csv_has_every_entry_and_no_formula(lab):
    node, alice = lab.node, lab.node.user(ALICE)
    node.write_policy(UNTHROTTLED)
    node.start_backend(log=node.directory / "log")
    start_dashboard(node)
    token_of(alice, """--name '=HYPERLINK("x");@a'""")
    with alice.channel() as channel:
        channel.ask("config", **link_fields("client 80,443 IN"))
        for _ in range(1100):
            channel.ask("refresh", **link_fields("client 80,443"))
    rows = list(csv.DictReader(io.StringIO(Web(node, token_of(node.root)).attempt("GET /admin/audit.csv").text)))
    assert [int(row["id"]) for row in rows] == list(range(1103, 0, -1))
    assert (rows[1]["link"], rows[-1]["settings"]) == ("client 80,443", """'=HYPERLINK("x");@a""")


def test_metrics_show_what_the_token_may_see_with_bounded_labels(as_alice, as_root, alice, bob, peer):
    alice.netconfig(f"client 7000 {LINK}")
    udp_flow(alice, peer.root, PEER_V4, 7000).delays()
    with bob.channel() as channel:
        for port in range(1, 101):
            channel.ask("config", **link_fields(f"server {port} IN"))
    mine, everyones = samples(as_alice), samples(as_root)
    assert {sample.labels.get("sliver") for sample in mine} == {None, str(ALICE)}
    assert [sample.value for sample in mine if sample.name == "netconfig_pipe_packets_total"] == [4, 4]
    for seen, links, labelled in ((mine, 1, 1), (everyones, 101, 100)):
        assert sum(sample.value for sample in seen if sample.name == "netconfig_links") == links
        assert sum(sample.name == "netconfig_link_degraded" for sample in seen) == labelled


def test_the_alert_rules_fire_on_what_a_node_without_its_engine_reports(lab):
    node = lab.node
    engine = node.start_engine()
    node.start_backend()
    start_dashboard(node)
    node.user(ALICE).netconfig(f"client 7000 {LINK}")
    web = Web(node, token_of(node.root, "--read-only"))
    assert web.send("GET /healthz").json == {"status": "ok", "backend": True, "engine": True}
    healthy = samples(web)
    engine.kill()
    wait_until("the engine is missed", lambda: web.send("GET /healthz").status == 503)
    failing = samples(web)

    def case(seen, alerts):
        def name(sample):
            return sample.name + "{" + ",".join(f'{key}="{value}"' for key, value in sample.labels.items()) + "}"

        series = [{"series": name(sample), "values": f"{sample.value}+0x10"} for sample in seen]
        firing = [{"labels": f'{{alertname="{alert}"}}', "value": 1} for alert in alerts]
        query = {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "5m", "exp_samples": firing}
        return {"interval": "1m", "input_series": series, "promql_expr_test": [query]}

    cases = [case(healthy, []), case(failing, ["NetconfigEngineDown", "NetconfigLinkDegraded"])]
    rules = [str(CHECKOUT / "deploy/prometheus/netconfig-alerts.yml")]
    node.run(
        f"{CHECKOUT}/build/promtool test rules {node.write('t.yml', json.dumps({'rule_files': rules, 'tests': cases}))}"
    )
    node.run(["sh", "-c", f"{CHECKOUT}/build/promtool check metrics <{node.write('m', web.send('GET /metrics').text)}"])


def test_a_dead_node_of_the_fleet_shows_as_dead_and_holds_up_nothing(node, alice):
    alice.netconfig(f"client 7000 {LINK}")
    tcp_listener(node.root, "127.0.0.1", 9001)  # which never answers
    stranger = tcp_listener(node.root, "127.0.0.1", 9002)

    def answer_as_another_program():
        with stranger.accept()[0] as connection:
            connection.recv(4096)
            connection.sendall(b"HTTP/1.0 200 OK\r\n\r\n<html>")

    good = token_of(node.root, "--read-only")
    members = [
        (URL, good),
        ("http://127.0.0.1:9", good),
        ("http://127.0.0.1:9001", good),
        ("http://127.0.0.1:9002", good),
        (URL, "nc_revoked"),
        (URL, token_of(node.root)),
    ]
    text = "".join(f'[[nodes]]\nname = "{n}"\nurl = "{url}"\ntoken = "{key}"\n' for n, (url, key) in enumerate(members))
    start_dashboard(node, f"--fleet {node.write('fleet.toml', text)}")
    web = Web(node, token_of(node.root))
    assert {each["health"] for each in web.ask("GET /admin/fleet")["nodes"]} == {"checking"}
    (answering := threading.Thread(target=answer_as_another_program)).start()
    wait_until("all are known", lambda: "checking" not in (reply := web.attempt("GET /admin/fleet").text) and reply)
    answering.join()
    reply = web.attempt("GET /admin/fleet")
    assert [each["health"] for each in reply.json["nodes"]] == ["ok", "dead", "dead", "dead", "refused", "refused"]
    assert (reply.json["nodes"][0]["links"], "nc_" in reply.text) == (1, False)


def test_the_document_lists_exactly_the_routes(as_alice):
    paths = as_alice.ask("GET /openapi.json")["paths"]
    rules = (rule for rule in create_app(Fleet([])).url_map.iter_rules() if rule.rule.startswith("/api/"))
    served = {
        (rule.rule.replace("<", "{").replace(">", "}"), method) for rule in rules for method in rule.methods - {"HEAD"}
    }
    assert {(path, method.upper()) for path, methods in paths.items() for method in methods} == served


@pytest.mark.timeout(300)
@pytest.mark.parametrize("uid", [ALICE, 0])
def test_the_api_keeps_to_its_document(lab, uid):
    node = lab.node
    node.write_policy(UNTHROTTLED)
    node.start_backend(log=node.directory / "log")
    start_dashboard(node)
    node.run(f"netconfig client 7000 profile 3g --sliver {uid}")
    link_id = json.loads(node.run(f"netconfig show --json --sliver {uid}"))["links"][0]["id"]
    # The backend refuses much that fits the schemas, such as a selector of letters. Logging out would end the run.
    # Its check of bad tokens takes our throttle for a fault; test_web_safety.py has ours.
    settings = f"""
parameters = {{ link_id = "{link_id}", token_id = 999 }}
checks.positive_data_acceptance.enabled = false
checks.ignored_auth.enabled = false
checks.negative_data_rejection.expected-statuses = ["4xx", "503"]
[[operations]]
include-operation-id = "log_out"
enabled = false
"""
    command = [
        str(Path(sys.executable).with_name("schemathesis")),
        "--config-file",
        str(node.write("s.toml", settings)),
    ]
    command += ["run", f"{URL}/api/v1/openapi.json", "--header", f"Authorization: Bearer {token_of(node.user(uid))}"]
    command += ["--phases", "examples,fuzzing", "--max-examples", "15", "--generation-deterministic"]
    node.root.run(["env", f"--chdir={node.directory}", "PYTHONDONTWRITEBYTECODE=1", *command], timeout=280)
    assert "Traceback" not in (node.directory / "log").read_text()
