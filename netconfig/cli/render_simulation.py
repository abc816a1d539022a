"""Puts a simulation's result into words."""

from netconfig.api.render import format_events, format_milliseconds, format_percent, format_rate, profile_rows, row
from netconfig.shared.records import SimulatedPipe, Simulation


def render_simulation(simulation: Simulation) -> list[str]:
    lines = []
    for direction, pipe in simulation.pipes.items():
        lines += [f"{direction.upper()} {pipe.options}", *_measurements(pipe), *profile_rows([pipe.profile]), ""]
    lines.append(f"round trip {format_milliseconds(simulation.round_trip_ns)}, without queueing or transmission")
    return [*lines, *(f"note: {note}" for note in simulation.notes)]


def _measurements(pipe: SimulatedPipe) -> list[str]:
    pace = "" if pipe.offered_bps is None else f" at {format_rate(pipe.offered_bps)}"
    throughput = "not measurable" if pipe.throughput_bps is None else format_rate(pipe.throughput_bps)
    lines = [
        row("sent", f"{pipe.sent} {'packet' if pipe.sent == 1 else 'packets'}{pace}"),
        row("throughput", throughput),
    ]
    if delay := pipe.delay_ms:
        lines += [
            row("delay", f"{delay.mean:.3f} ms mean, {delay.deviation:.3f} ms deviation"),
            row(
                "", f"{delay.min:.3f} ms min, {delay.p50:.3f} ms median, {delay.p99:.3f} ms p99, {delay.max:.3f} ms max"
            ),
        ]
    return [*lines, row("loss", "; ".join([format_percent(pipe.loss), *format_events(pipe)]))]
