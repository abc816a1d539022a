"""Link options as the engine's parser understood them. Nothing in Python looks inside their canonical text."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields

from netconfig.shared.errors import InvalidInputError
from netconfig.shared.links.model import Direction, PipeSettings, ProfileUse
from netconfig.shared.record import Json

MAX_TABLES_PER_PIPE = 4

_TRACE_SIDES = {"in": ["trace-side", "downlink"], "out": ["trace-side", "uplink"]}


@dataclass(frozen=True)
class LinkOptions:
    """The engine's reply to `link_options`. docs/engine-protocol.md describes the fields."""

    text: str
    # The canonical form of the tables that `text` cites, by the names that it gives them.
    tables: dict[str, str]
    # The canonical value of each option that is not at its default, by its name.
    stated: dict[str, str]
    bandwidth_bps: int | None
    mean_rate_bps: int | None
    mean_goodput_bps: int | None
    mean_loss: float
    delay_ns: int
    mtu: int
    least_queue_bytes: int
    queue_ns: int | None
    queue_round_trips: float | None
    seed: int | None
    spill: bool
    trace: str | None
    trace_seed: int | None
    trace_memory_bytes: int
    recording: str | None
    recording_bytes: int
    described_recordings: list[str]
    wants_trace_seed: bool
    replaced_by_states: list[str]
    fits_radio: bool

    def settings(self, profile: ProfileUse | None) -> PipeSettings:
        same = {each.name: vars(self)[each.name] for each in fields(PipeSettings) if each.name in vars(self)}
        return PipeSettings(self.text, profile=profile, spills=self.spill, table_names=frozenset(self.tables), **same)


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
    values = reply["options"] | {"text": reply["text"], "tables": reply["files"]}
    values["stated"] = dict(values["stated"])
    return LinkOptions(**{each.name: values[each.name] for each in fields(LinkOptions)})


def for_direction(words: Sequence[str], direction: Direction) -> list[str]:
    """Have IN play the downlink of a two-way trace, and OUT its uplink, unless the words say otherwise."""
    has_trace = any(word.lower() == "trace" for word in words)
    return [*(_TRACE_SIDES.get(direction, []) if has_trace else []), *words]


def read_with_tables(
    words: Sequence[str], read_options: ReadOptions, find_table: FindTable, tables: dict[str, str]
) -> LinkOptions:
    """Read the words, and add to `tables` each table that the parser asks for. Only it knows which words name files."""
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
