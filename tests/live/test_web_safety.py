"""Logging in, and what a token does not reach."""

import json
import re
import socket

import pytest

from netconfig_webui.api.operations import OPERATIONS
from netconfig_webui.pages import PAGES
from tests.support.checks import wait_until
from tests.support.lab import ALICE, BOB
from tests.support.web import URL, WEB_UID, Web, login_url, start_dashboard, token_of

NEW = {"type": "client", "selector": "7000", "link": "IN delay 1"}
BODIES = {"set_link": NEW, "change_link": {"link": "IN delay 2"}, "store_profile": {"content": 'in = "delay 1"'}}
BODIES |= {"upload_trace": {"name": "lte.down", "content": "MQoyCjUK"}}


def log_in(web, user, headers=None):
    return web.send(f"GET {login_url(user).removeprefix(URL)}", headers=headers)


def routes(**values):
    for each in OPERATIONS:
        yield each, f"{each.method} /api/v1{each.path.format(**values)}"


def test_a_login_link_works_once_and_sets_no_cookie(dashboard, node, alice):
    path = login_url(alice).removeprefix(URL)
    for harmless in (("HEAD", {}), ("GET", {"Sec-Fetch-Site": "cross-site"}), ("GET", {"Sec-Purpose": "prefetch"})):
        assert "data-new-session" not in dashboard.send(f"{harmless[0]} {path}", headers=harmless[1]).text
    first, second = (dashboard.send(f"GET {path}") for _ in range(2))
    assert (first.status, first.headers["Cache-Control"], first.headers["Set-Cookie"]) == (200, "no-store", None)
    assert second.status == 401
    assert re.fullmatch("([a-z-]+ '(self|none)'(; )?)+", first.headers["Content-Security-Policy"])
    session = re.search(r"nc_[\w-]+", first.text)[0]
    assert Web(node, session).ask("GET /session")["kind"] == "session"
    assert dashboard.attempt("GET /session", headers={"Cookie": f"netconfig-8470={session}"}).status == 401


def test_everything_but_the_health_check_and_the_empty_pages_needs_a_token(dashboard, alice):
    names = dict.fromkeys(("link_id", "profile_name", "report_id", "token_id", "sliver_name", "topology_name"), "1")
    assert {dashboard.send(route).status for route in (*(route for _, route in routes(**names)), "GET /metrics")} == {
        401
    }
    assert dashboard.send("GET /healthz").status == 200
    for page in PAGES:
        frame = dashboard.send(f"GET {page.path}").text
        assert frame == Web(dashboard.host, token_of(alice)).send(f"GET {page.path}?sliver={BOB}").text
        assert socket.gethostname() not in re.findall(r"[\w.-]+", frame)


def test_one_slivers_token_reaches_anothers_data_by_no_route(dashboard, node, alice, bob):
    bob.netconfig(f"profile add bobs4242 {node.write('p.toml', 'in = ' + json.dumps('delay 4242'))}")
    for command in ("client 4242 IN", "delete all", "client 4242 IN delay 4242"):
        bob.netconfig(command)
    token_id = json.loads(bob.netconfig("login --token --name 4242 --json").stdout)["id"]
    values = {"link_id": bob.link()["id"], "profile_name": "bobs4242", "report_id": 1, "token_id": token_id}

    def bobs_state():
        return [
            bob.netconfig(f"{command} --json").stdout
            for command in ("show", "export", "report", "login --list", "quota")
        ]

    before, web = bobs_state(), Web(node, token_of(alice))
    for each, route in routes(**values, sliver_name=BOB, topology_name="t"):
        if each.view.__name__ in ("log_out", "store_profile"):
            continue
        body = BODIES.get(each.view.__name__)
        reply = web.send(route, body)
        assert reply.status in ((403,) if each.for_administrators else (404,) if each.path_parameters else (200, 201))
        assert not re.search(rf"\b4242\b|\b{BOB}\b", reply.text), route
        assert web.send(f"{route}?sliver={BOB}", body).status in (400, 403), route
    assert bobs_state() == before


def test_a_token_can_be_read_only_and_revoked_and_the_dashboard_has_no_rights_of_its_own(dashboard, node, alice):
    web = Web(node, token_of(alice, "--read-only"))
    assert web.attempt("POST /links", NEW).outcome == (403, "not_permitted")
    assert "read-only" in alice.netconfig("login --list").stdout
    alice.netconfig(f"login --revoke {web.ask('GET /session')['id']}")
    assert web.attempt("GET /links").outcome == (401, "bad_token")
    assert node.user(WEB_UID).netconfig("login", check=False).returncode == 4


def test_sudo_gives_an_administrators_token_unless_a_sliver_is_named(node):
    made = [
        node.root.run(f"netconfig login --json {more}", env={"SUDO_UID": str(ALICE)})
        for more in ("", f"--sliver {BOB}")
    ]
    assert [json.loads(each.stdout)["sliver"] for each in made] == [None, str(BOB)]


def test_failed_logins_are_throttled_and_lock_nobody_out(dashboard, node, alice):
    statuses = [dashboard.send(f"GET /login?code=nc_{number}").status for number in range(11)]
    assert statuses == [401] * 10 + [429]
    assert Web(node, "not a token").attempt("GET /links").headers["Retry-After"] == "60"
    assert log_in(dashboard, alice).status == 200


def test_a_token_spends_its_own_slivers_rate_and_no_others(lab):
    node = lab.node
    node.write_policy("[limits]\nrequests_per_second = 1\nrequest_burst = 10")
    node.start_backend()
    start_dashboard(node)
    busy, quiet = (Web(node, token_of(node.user(uid))) for uid in (ALICE, BOB))
    wait_until("alice is slowed", lambda: busy.attempt("GET /links").status == 429)
    assert quiet.attempt("GET /links").status == 200


@pytest.mark.parametrize(
    ("options", "message"),
    [("--listen 8470", "is not HOST:PORT"), ("", "already in use"), ("--fleet /no/file", "cannot read /no/file")],
)
def test_a_start_that_cannot_work_says_why(dashboard, node, options, message):
    refused = node.user(WEB_UID).run(f"netconfig-web {options}", check=False)
    assert (refused.returncode, message in refused.stderr, "Traceback" in refused.stderr) == (1, True, False)
