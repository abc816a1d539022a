from netconfigd.engine import series as series_module
from netconfigd.engine.series import Series


class Poller:
    """Polls every two seconds. A busy pipe carries 100 packets of 1000 bytes between polls, and drops 10."""

    def __init__(self):
        self.series, self.now_ms, self.rounds = Series(), 0, {}
        self.series.restart(0)

    def poll(self, *busy, times=1):
        for _ in range(times):
            self.now_ms += 2000
            old = {number: self.rounds.get(number, 0) for number in busy}
            self.rounds |= {number: rounds + 1 for number, rounds in old.items()}
            moved = {number: counters(self.rounds[number]) for number in busy}
            self.series.record(self.now_ms, moved.items(), lambda number, old=old: counters(old[number]))

    def read(self, number, since_ms=0):
        times, pipes = self.series.read(self.now_ms, since_ms, [number])
        return pipes[number] | {"times": times}


def counters(rounds):
    return {
        "packets": 100 * rounds,
        "bytes": 100_000 * rounds,
        "unemulated": 0,
        "carried_packets": 100 * rounds,
        "carried_bytes": 100_000 * rounds,
        "queue_wait_ns": 500_000_000 * rounds,
        "drops": {"loss": 0, "queue": 10 * rounds, "aqm": 0, "channel": 0},
        "overload_drops": 0,
        # Only the first round has late packets.
        "lateness_buckets": [[16, 90 * rounds], [64, 10 * min(1, rounds)]],
        "lateness_us": {"max": 2000},
    }


def test_a_sample_is_of_its_own_interval():
    poller = Poller()
    poller.poll(1, times=2)
    poller.poll()
    columns = poller.read(1)
    assert (columns["times"], columns["throughput_bps"]) == ([2, 4, 6], [400_000, 400_000, 0])
    assert (columns["queue_delay_ms"], columns["queue_drops_per_second"]) == ([5, 5, None], [5, 5, 0])
    assert (columns["lateness_p50_us"], columns["lateness_p99_us"]) == ([17, 17, None], [1151, 17, None])
    assert poller.read(1, since_ms=4000)["times"] == [4, 6]


def test_the_set_rate_is_that_of_the_time(backend, alice):
    series = backend.emulation.series
    series.restart(backend.now_ms)
    for words in ("IN bw 1kbit/s", None, "IN", "IN bw 3kbit/s"):
        backend.now_ms += 1000
        if words:
            alice.configure("client", 80, words)
        backend.now_ms += 1000
        series.record(backend.now_ms, {}, dict)
    assert alice.series(alice.links()[0].id).pipes["in"]["rate_bps"] == [1000, 1000, None, 3000]


def test_ten_minutes_are_kept_and_nothing_older_shows_through():
    poller = Poller()
    poller.poll(1, times=400)
    poller.poll(times=200)
    poller.poll(1)
    assert poller.read(1)["throughput_bps"] == [400_000] * 100 + [0] * 200 + [400_000]


def test_an_idle_pipe_gives_its_room_to_an_active_one(monkeypatch):
    monkeypatch.setattr(series_module, "MAX_PIPES", 1)
    poller = Poller()
    poller.poll(1, 2)
    assert [poller.read(number)["throughput_bps"] for number in (1, 2)] == [[400_000], [0]]
    # A pipe without a chart still loads the node.
    assert poller.series.loads.of([1, 2]) == (800_000, 100)
    poller.poll(2, times=320)
    assert poller.read(2)["throughput_bps"][-1] == 400_000
