"""Runs a link's pipes through `ipfw simulate`, one at a time and each on the same load."""

import json
import os
import tempfile
from collections.abc import Iterable, Iterator

from netconfig.api.load import Load
from netconfig.api.offline import OfflineLink
from netconfig.shared.errors import InvalidInputError, NetconfigError, quote
from netconfig.shared.links.ipfw_program import simulation_lines
from netconfig.shared.links.model import Direction, round_trip_ns
from netconfig.shared.records import SimulatedPipe, Simulation


def simulate(link: OfflineLink, load: Load) -> Simulation:
    pipes: dict[str, SimulatedPipe] = {}
    for direction, settings in link.pipes.items():
        measured = json.loads("".join(_run(link, direction, load, ["--json"])))
        pipes[direction] = SimulatedPipe.from_dict(measured | settings.describe().to_dict())
    delays = {direction: settings.delay_ns for direction, settings in link.pipes.items()}
    return Simulation(round_trip_ns=round_trip_ns(delays), pipes=pipes, notes=link.notes)


def fate_lines(link: OfflineLink, load: Load, *, as_json: bool) -> Iterator[str]:
    """Give lines of CSV or JSON, with the pipe as the first field. There may be millions, so none is parsed."""
    for number, direction in enumerate(link.pipes):
        lines = _run(link, direction, load, ["--fates", "--json"] if as_json else ["--fates"])
        if as_json:
            yield from (f'{{"pipe":"{direction}",{line[1:]}' for line in lines)
            continue
        header = next(lines)
        if number == 0:
            yield f"pipe,{header}"
        yield from (f"{direction},{line}" for line in lines)


def _run(link: OfflineLink, direction: Direction, load: Load, flags: list[str]) -> Iterator[str]:
    if load.arrivals is not None and not os.path.isfile(load.arrivals):
        message = f'there is no regular file {quote(load.arrivals)}: give a file of arrivals, in lines "time_ms bytes"'
        raise InvalidInputError("bad_load", message)
    pipe = link.pipes[direction]
    words = pipe.options.split()
    if not pipe.table_names:
        yield from _offer(load, [*flags, *words])
        return
    try:
        with tempfile.TemporaryDirectory(prefix="netconfig-") as directory:
            contents: dict[str, Iterable[bytes]] = {name: [link.tables[name].encode()] for name in pipe.table_names}
            if pipe.recording:
                contents[pipe.recording] = link.read_recording(pipe.recording)
            for name, parts in contents.items():
                with open(os.path.join(directory, name), "wb") as file:
                    file.writelines(parts)
            words = [os.path.join(directory, word) if word in link.tables else word for word in words]
            yield from _offer(load, [*flags, *words])
    except OSError as error:
        message = f"cannot write the link's tables to a temporary directory ({error.strerror}): set TMPDIR to another"
        raise NetconfigError("simulation_failed", message) from None


def _offer(load: Load, arguments: list[str]) -> Iterator[str]:
    try:
        yield from simulation_lines([*load.flags(), *arguments])
    except InvalidInputError as error:
        raise InvalidInputError(error.code, load.as_typed(error.message)) from None
