"""Link options as the engine's parser understood them. Nothing in Python reads their values."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from netconfig.shared.errors import InvalidInputError
from netconfig.shared.links.model import Direction
from netconfig.shared.record import Json

MAX_TABLES_PER_PIPE = 4

_TRACE_SIDES = {"in": ["trace-side", "downlink"], "out": ["trace-side", "uplink"]}


@dataclass(frozen=True)
class LinkOptions:
    text: str
    # The canonical form of the tables that `text` cites, by the names that it gives them.
    tables: dict[str, str]
    bandwidth_bps: int | None
    mean_rate_bps: int | None
    mean_goodput_bps: int | None
    mean_loss: float
    delay_ns: int
    mtu: int
    least_queue_bytes: int
    has_queue: bool
    has_seed: bool
    trace_memory_bytes: int
    recording: str | None
    recording_bytes: int
    wants_trace_seed: bool
    replaced_by_states: list[str]
    fits_radio: bool


# Takes words, and the texts of the tables that they cite.
ReadOptions = Callable[[Sequence[str], Mapping[str, str]], LinkOptions]
# Takes a table's name as it was cited. It gives None, or raises a refusal of its own, if it has no such table.
FindTable = Callable[[str], str | None]


def decode_options(reply: Json) -> LinkOptions:
    """Read the reply to the engine protocol's `link_options`."""
    if not reply["ok"]:
        error = reply["error"]
        wanted = {} if error.get("file") is None else {"file": error["file"]}
        raise InvalidInputError(
            "bad_link", error["message"], **wanted, **({"kind": "trace"} if error.get("is_trace") else {})
        )
    options = reply["options"]
    return LinkOptions(
        text=reply["text"],
        tables=reply["files"],
        bandwidth_bps=options["bandwidth_bps"],
        mean_rate_bps=options["mean_rate_bps"],
        mean_goodput_bps=options["mean_goodput_bps"],
        mean_loss=options["mean_loss"],
        delay_ns=options["delay_ns"],
        mtu=options["mtu"],
        least_queue_bytes=options["least_queue_bytes"],
        has_queue=options["queue"] is not None,
        has_seed=options["seed"] is not None,
        trace_memory_bytes=options["trace_memory_bytes"],
        recording=options["recording"],
        recording_bytes=options["recording_bytes"],
        wants_trace_seed=options["wants_trace_seed"],
        replaced_by_states=options["replaced_by_states"],
        fits_radio=options["fits_radio"],
    )


def for_direction(words: Sequence[str], direction: Direction) -> list[str]:
    """Of a trace with two directions, IN plays the downlink and OUT the uplink, unless the words say otherwise."""
    has_trace = any(word.lower() == "trace" for word in words)
    return [*(_TRACE_SIDES.get(direction, []) if has_trace else []), *words]


def read_with_tables(
    words: Sequence[str], read_options: ReadOptions, find_table: FindTable, tables: dict[str, str]
) -> LinkOptions:
    """Add to `tables` each one that the parser asks for, since only it knows which words name files."""
    while True:
        try:
            return read_options(words, tables)
        except InvalidInputError as error:
            name = error.details.get("file")
            if name is None or name in tables or (text := find_table(name)) is None:
                raise
            if len(tables) >= MAX_TABLES_PER_PIPE:
                message = f"a pipe's options can cite at most {MAX_TABLES_PER_PIPE} tables: leave out those overridden"
                raise InvalidInputError("bad_link", message) from None
            tables[name] = text
