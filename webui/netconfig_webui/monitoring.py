"""`/healthz` and `/metrics`."""

import threading
import time
from collections.abc import Iterator

from flask import Blueprint, Response, current_app, jsonify
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric
from prometheus_client.registry import Collector, CollectorRegistry

from netconfig import Client, NetconfigError, OwnedLink, UnavailableError
from netconfig_webui import auth

MAX_LINKS_LABELLED = 100
MAX_SLIVERS_LABELLED = 100

_HEALTH_SECONDS = 2
_HEALTH_FRESH_SECONDS = 0.2
_MAX_LABEL_CHARACTERS = 80
_LINK_LABELS = ("sliver", "id", "link")

blueprint = Blueprint("monitoring", __name__)


class Health:
    """Whether the backend and the engine run. Every open page asks, and so may anyone, so the backend is spared."""

    def __init__(self) -> None:
        self._asking = threading.Lock()
        self._fresh_until = 0.0
        self._found: tuple[bool, bool] | None = None

    def check(self) -> tuple[bool, bool]:
        # While the backend is slow to answer, only one thread waits for it.
        if self._asking.acquire(blocking=self._found is None):
            try:
                if time.monotonic() >= self._fresh_until:
                    self._found = self._ask()
                    self._fresh_until = time.monotonic() + _HEALTH_FRESH_SECONDS
            finally:
                self._asking.release()
        return self._found or (False, False)

    @staticmethod
    def _ask() -> tuple[bool, bool]:
        try:
            return True, Client(timeout=_HEALTH_SECONDS).is_emulating()
        except NetconfigError:
            return False, False


@blueprint.get("/healthz")
def healthz() -> tuple[Response, int]:
    backend, engine = current_app.extensions["health"].check()
    return jsonify(status="ok" if engine else "down", backend=backend, engine=engine), 200 if engine else 503


@blueprint.get("/metrics")
def metrics() -> Response:
    registry = CollectorRegistry()
    registry.register(_Scrape(auth.client()))
    return Response(generate_latest(registry), content_type="text/plain; version=0.0.4; charset=utf-8")


class _Scrape(Collector):
    def __init__(self, client: Client) -> None:
        self._client = client

    def collect(self) -> Iterator[Metric]:
        node = self._client.node()
        yield InfoMetricFamily("netconfig", "The software.", {"release": node.release, "kernel": node.kernel})
        yield GaugeMetricFamily("netconfig_engine_up", "Whether the engine runs.", node.engine is not None)
        problems = len(node.engine["problems"]) if node.engine else 0
        yield GaugeMetricFamily(
            "netconfig_engine_problems", "Interfaces that are not emulated as they should be.", problems
        )
        if node.use:
            for name, what in (("buffered", "packets that the engine holds"), ("stored", "the database")):
                yield GaugeMetricFamily(f"netconfig_{name}_bytes", f"The size of {what}.", node.use[f"{name}_bytes"])
                cap = node.use["memory" if name == "buffered" else "disk"]
                yield GaugeMetricFamily(f"netconfig_{name}_limit_bytes", f"The cap on {what}.", cap)

        # A run gets no series of its own, since each would bring labels that were never seen before.
        digest = self._client.link_digest(limit=MAX_LINKS_LABELLED)
        totals = GaugeMetricFamily("netconfig_links", "Links and runs, by fidelity.", labels=["fidelity"])
        totals.add_metric(["ok"], digest.total - digest.degraded)
        totals.add_metric(["degraded"], digest.degraded)
        yield totals
        unlabelled = digest.total - len(digest.links)
        yield GaugeMetricFamily("netconfig_links_unlabelled", "Those with no series of their own.", unlabelled)
        yield from _about_links(digest.links)
        yield from _about_topologies(self._client)
        yield from _about_slivers(self._client)


def _about_slivers(client: Client) -> Iterator[Metric]:
    if auth.who().administrator:
        slivers = client.admin.slivers(sort="throughput", limit=MAX_SLIVERS_LABELLED).slivers
    else:
        slivers = [client.quota()]
    labels = ("sliver", "account")
    meaning = "What enters a sliver's links, runs and topologies."
    throughput = GaugeMetricFamily("netconfig_sliver_throughput_bytes_per_second", meaning, labels=labels)
    packets = GaugeMetricFamily("netconfig_sliver_packets_per_second", meaning, labels=labels)
    for sliver in slivers:
        names = [sliver.name, sliver.account or ""]
        throughput.add_metric(names, sliver.load["throughput_bps"] / 8)
        packets.add_metric(names, sliver.load["packets_per_second"])
    yield from (throughput, packets)


def _about_topologies(client: Client) -> Iterator[Metric]:
    try:
        verdicts = [topology.fidelity for topology in client.topologies.all()]
    except UnavailableError:
        # One topology whose thread is stuck must not take the links' metrics with it.
        return
    totals = GaugeMetricFamily("netconfig_topologies", "Topologies that are up, by fidelity.", labels=["fidelity"])
    for fidelity in ("ok", "degraded"):
        totals.add_metric([fidelity], verdicts.count(fidelity))
    yield totals


def _about_links(links: list[OwnedLink]) -> Iterator[Metric]:
    of_pipe = (*_LINK_LABELS, "direction")
    degraded = GaugeMetricFamily("netconfig_link_degraded", "Whether the emulator fell behind.", labels=_LINK_LABELS)
    rate = GaugeMetricFamily("netconfig_pipe_rate_bits_per_second", "The set rate, if any.", labels=of_pipe)
    queued = GaugeMetricFamily("netconfig_pipe_queued_bytes", "What waits for the link.", labels=of_pipe)
    lateness = GaugeMetricFamily("netconfig_pipe_lateness_p99_seconds", "Since the last reset.", labels=of_pipe)
    drops = CounterMetricFamily("netconfig_pipe_drops", "The model's, and overload.", labels=(*of_pipe, "cause"))
    counters = {
        field: CounterMetricFamily(f"netconfig_pipe_{name}", meaning, labels=of_pipe)
        for field, name, meaning in (
            ("packets", "packets", "Packets that entered."),
            ("bytes", "bytes", "IP bytes that entered."),
            ("carried_bytes", "carried_bytes", "IP bytes that crossed the link."),
            ("late", "late_packets", "Packets that left later than the link's tolerance."),
        )
    }
    for link in links:
        names = [link.sliver, link.id, f"{link.type} {link.selector}"[:_MAX_LABEL_CHARACTERS]]
        degraded.add_metric(names, link.fidelity != "ok")
        for direction, pipe in link.pipes.items():
            labels = [*names, direction]
            if pipe.mean_rate_bps is not None:
                rate.add_metric(labels, pipe.mean_rate_bps)
            queued.add_metric(labels, pipe.queued_bytes)
            lateness.add_metric(labels, pipe.lateness_us.p99 / 1e6)
            for cause, count in (pipe.drops | {"overload": pipe.overload_drops}).items():
                drops.add_metric([*labels, cause], count)
            for field, counter in counters.items():
                counter.add_metric(labels, getattr(pipe, field))
    yield from (degraded, rate, queued, lateness, drops, *counters.values())
