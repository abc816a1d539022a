"""The entry table, by the API and in Chromium, on a node that forwards."""

from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.support.browser import browser_on, press
from tests.support.lab import FAR_V4, PEER_V4
from tests.support.shaping import UNSHAPED, assert_delays
from tests.support.traffic import Delays, arrivals, send_burst, udp_flow
from tests.support.web import URL, Web, login_url, token_of

THERE = f"udp from {FAR_V4} to any 7000"
BACK = f"udp from any 7000 to {FAR_V4}"
MARKUP = "<img/src=x>"


@pytest.fixture
def flow(lab, dashboard):
    """Through the node."""
    container = lab.add_container()
    lab.node.wait_until_attached("veth0")
    return udp_flow(container.root, lab.peer.root, PEER_V4, 7000)


def listed(web, query=""):
    return {entry["match"]: entry["counters"]["packets"] for entry in web.ask(f"GET /admin/entries?{query}")["entries"]}


def test_an_entrys_whole_life(node, flow):
    web = Web(node, token_of(node.root))
    assert web.attempt("POST /admin/entries", {"match": THERE, "options": "delay 20ms"}).status == 201
    assert_delays(flow, Delays(20, 0))
    counted = listed(web)[THERE]
    respelled = {"match": f"17 from {FAR_V4}/32 to any 7000", "options": "delay 40ms", "replaces": THERE}
    assert web.ask("POST /admin/entries", respelled)["action"] == "changed"
    assert (listed(web), counted > 0) == ({THERE: counted}, True)

    web.ask("POST /admin/entries", {"match": BACK, "options": "delay 30ms", "replaces": THERE})
    assert_delays(flow, Delays(0, 30))
    web.ask("PUT /admin/entries/enabled", {"enabled": False})
    assert_delays(flow, UNSHAPED)
    web.ask("POST /admin/entries/zero")
    assert listed(web) == {BACK: 0}

    web.ask("POST /admin/entries", {"match": "from any to any", "options": ""})
    pages = [list(listed(web, query)) for query in ("limit=1", "offset=1", "search=30MS")]
    assert pages == [[BACK], ["from any to any"], [BACK]]
    web.ask(f"DELETE /admin/entries?{urlencode({'match': BACK})}")
    assert list(listed(web)) == ["from any to any"]
    newest = web.ask("GET /admin/audit")["entries"][0]
    assert (newest["action"], newest["link"], newest["token"]) == ("entry deleted", BACK, web.ask("GET /session")["id"])


def test_words_stay_a_match_and_options_and_only_an_administrator_gives_them(dashboard, node, alice):
    node.ipfw(f"entry add {THERE} delay 1", f"entry add {BACK} delay 2", "add 100 count ip from any to any")
    web, table = Web(node, token_of(node.root)), node.write("t.dist", "-8192 0 0 8192\n" * 4)
    before, good = node.ipfw("dump"), {"match": "from any to any", "options": "delay 3"}
    for change, outcome in (
        ({"match": ""}, (400, "bad_entry")),
        ({"match": "from any to any ; flush"}, (400, "bad_entry")),
        ({"match": "from any to any\nflush"}, (400, "bad_request")),
        ({"match": f"from any to any jitter 1 distribution {table}"}, (400, "bad_entry")),
        ({"match": "from localhost to any"}, (400, "bad_entry")),
        ({"options": "80 delay 3"}, (400, "bad_entry")),
        ({"options": "delay 3 ; flush"}, (400, "bad_entry")),
        ({"options": f"delay 3 jitter 1 distribution {table}"}, (400, "bad_entry")),
        ({"options": "delay x", "replaces": THERE}, (400, "bad_entry")),
        ({"match": BACK, "replaces": THERE}, (400, "bad_entry")),
        ({"replaces": "tcp from any to any"}, (404, "entry_not_found")),
    ):
        assert web.attempt("POST /admin/entries", good | change).outcome == outcome, change
    assert web.attempt("DELETE /admin/entries").outcome == (400, "bad_request")
    assert web.ask("POST /admin/entries?dry_run=true", good)["commands"] == ["entry add from any to any delay 3ms"]
    reader = Web(node, token_of(node.root, "--read-only"))
    for other in (reader, Web(node, token_of(alice))):
        assert other.attempt("POST /admin/entries", good).outcome == (403, "not_permitted")
    assert (set(listed(reader)), node.ipfw("dump")) == ({THERE, BACK}, before)


def test_add_watch_edit_search_page_and_delete_in_a_browser(node, flow):
    with browser_on(node) as browser:
        page, errors = browser.new_page(), []
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.goto(login_url(node.root))
        page.goto(f"{URL}/admin/entries")
        new, rows = page.get_by_role("form", name="New entry"), page.locator("tbody tr")

        new.get_by_label("Match").fill(THERE)
        new.get_by_label("Options").fill(MARKUP)
        press(new, "Add")
        expect(new.get_by_role("alert")).to_contain_text(f"{MARKUP}: unknown option")
        new.get_by_label("Options").fill("delay 20ms")
        press(new, "Add")
        expect(rows).to_contain_text([THERE])

        # What is typed outlasts a refresh that brings new counters, and a new row above.
        press(rows, "Edit")
        options = page.get_by_label("Its options")
        options.fill("delay soon")
        node.ipfw(f"entry add udp from {FAR_V4} 1 to {PEER_V4} 1")
        send_burst(flow.client, 7)
        arrivals(flow.server, 7)
        expect(rows.nth(1).get_by_role("cell").nth(2)).to_have_text("7")
        expect(options).to_have_value("delay soon")
        page.keyboard.press("Enter")
        expect(page.locator("#edit-entry")).to_contain_text("soon")
        options.fill("delay 30ms")
        page.get_by_label("Its match").fill(BACK)
        press(rows, "Save")
        expect(rows.nth(1)).to_contain_text(f"{BACK}delay 30ms")
        assert_delays(flow, Delays(0, 30))

        node.ask_engine("run", ruleset="admin", commands=[f"entry add tcp from any to any {n}" for n in range(1, 60)])
        page.get_by_label("Search the entries").fill("tcp")
        expect(page.locator("#pager")).to_contain_text("1 to 50 of 59")
        press(page, "Next")
        expect(rows).to_have_count(9)
        page.get_by_label("Search the entries").fill("30ms")
        expect(rows).to_have_count(1)
        press(page, "Turn off")
        expect(page.get_by_text("The table is off")).to_be_visible()
        press(page, "Turn on")
        expect(page.get_by_text("The table is off")).to_be_hidden()
        press(rows, "Delete")
        press(page.get_by_role("dialog"), "Delete")
        expect(page.get_by_text("No entry fits that search.")).to_be_visible()
        assert_delays(flow, UNSHAPED)
    assert errors == []
