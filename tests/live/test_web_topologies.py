"""Topologies, by the API and in Chromium."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import fastjsonschema
from playwright.sync_api import expect

from tests.support.browser import browser_on, press
from tests.support.lab import ALICE
from tests.support.topology import Topology
from tests.support.traffic import arrivals, offer, send_burst
from tests.support.web import URL, Web, login_url, token_of

LINE = """
version = 1
edges = [{ from = "west", to = "east", link = "OUT bw 2Mbit/s queue 5 IN bw 8Mbit/s" }]
[hosts]
west = { position = [0, 0] }
east = { position = [10, 0] }
"""
MARKUP = "<img/src=x>"
# Whether the canvas has a pixel of the colour that the legend gives a full pipe.
SHOWS_FULL = """(canvas) => {
    const wanted = getComputedStyle(document.querySelector(".swatch.full")).backgroundColor.match(/\\d+/g);
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return data.some((_, at) => at % 4 === 0 && wanted.every((value, part) => data[at + part] == value));
}"""


def test_a_topology_is_seen_extended_and_ended_by_its_owner_or_an_administrator(dashboard, node, alice, bob):
    topology = Topology(alice, LINE)
    web, other, root = (Web(node, token_of(user)) for user in (alice, bob, node.root))
    components = web.ask("GET /openapi.json")["components"]

    def checked(schema, route, body=None):
        described = {"$ref": f"#/components/schemas/{schema}", "components": components}
        return fastjsonschema.validate(described, web.ask(route, body))

    flow = topology.flow("east", "west")
    send_burst(flow.client, 3, 972)
    arrivals(flow.server, 3)
    assert [1, 3, 3000, 0, 0, 8_000_000] in checked("Topology", "GET /topologies/t")["loads"]
    topology.command("fail", "west east")
    assert [edge["up"] for edge in checked("Layout", "GET /topologies/t/layout")["edges"]] == [False]
    metrics = [
        re.findall(r"^netconfig_topologies\S+ (\d)", each.send("GET /metrics").text, re.M) for each in (web, other)
    ]
    assert [sorted(each) for each in metrics] == [["0", "1"], ["0", "0"]]

    assert other.ask("GET /topologies?with_ended=true") == {"topologies": []}
    for route in (
        "GET /topologies/t",
        "GET /topologies/t/layout",
        "POST /topologies/t/refresh",
        "DELETE /topologies/t",
    ):
        assert other.attempt(route).outcome == (404, "topology_not_found")
        assert other.attempt(f"{route}?sliver={ALICE}").outcome == (403, "not_permitted")
        assert root.attempt(route).outcome == (400, "bad_request")
    assert Web(node, token_of(alice, "--read-only")).attempt("DELETE /topologies/t").outcome == (403, "not_permitted")

    web.ask("DELETE /topologies/t?dry_run=true")
    assert 3500 < checked("Topology", "POST /topologies/t/refresh", {"lifetime": "1h"})["expires"] - time.time() < 3602
    assert [(each["sliver"], each["name"]) for each in root.ask("GET /topologies")["topologies"]] == [(str(ALICE), "t")]
    root.ask(f"DELETE /topologies/t?sliver={ALICE}")
    assert web.ask("GET /topologies") == {"topologies": []}
    assert [each["end"] for each in checked("Topologies", "GET /topologies?with_ended=true")["topologies"]] == ["down"]


def test_watch_load_and_a_failure_on_the_map_then_extend_and_take_down(dashboard, node, alice):
    topology = Topology(alice, LINE)
    flow, done = topology.flow("west", "east"), Event()

    def overload():
        for _ in range(300):
            if not done.is_set():
                offer(flow.client, 1000, 500, 0.1)

    with browser_on(node) as browser, ThreadPoolExecutor() as pool:
        page, errors = browser.new_page(), []
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.goto(login_url(alice))
        canvas, details = page.locator("#map"), page.get_by_role("region", name="Details")
        pool.submit(overload)
        try:
            page.goto(f"{URL}/topologies")
            expect(page.locator("#busiest tbody tr").first).to_contain_text(re.compile(r"west → east(9\d|100)\S* %"))
            canvas.hover()
            expect(details).to_contain_text(re.compile("west and east.*% of 2 Mbit/s.*east → west", re.S))
            assert canvas.evaluate(SHOWS_FULL)
        finally:
            done.set()

        topology.command("fail", "west east")
        page.get_by_label("Find a node").fill(MARKUP)
        expect(details).to_contain_text(f"No node fits “{MARKUP}”")
        canvas.press("n")
        expect(details).to_contain_text(topology.nodes["west"]["address"])
        canvas.press("e")
        expect(details).to_contain_text(re.compile(r"west and east\s*Failed"))
        press(page, "Extend")
        page.get_by_label("Time from now").fill("3days")
        press(page.get_by_role("dialog"), "Extend")
        expect(page.locator("#summary")).to_contain_text("ends in 3 d")
        assert not canvas.evaluate(SHOWS_FULL)

        press(page, "Take down")
        press(page.get_by_role("dialog"), "Take down")
        expect(page.locator("#topologies")).to_contain_text("taken down")
        expect(page.get_by_text("netconfig topology up ring.toml")).to_be_visible()
        expect(canvas).to_be_hidden()
        page.goto(f"{URL}/account")
        expect(page.locator("#quota")).to_contain_text("Topologies0of 4Topologies in memory0 Bof 512 MiB")
    assert errors == []
