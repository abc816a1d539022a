"""What a table's columns mean, from its header or from --columns."""

import re
from typing import NamedTuple

from netconfig.shared.errors import quote
from netconfig.shared.flags import unknown_word, usage_error
from netconfig.tools.traces.units import RATE, SHARES, TIMES, unit_size

SIDES = ("downlink", "uplink")
MAX_COLUMNS = 256
TOO_WIDE = f"it has more than the limit of {MAX_COLUMNS} columns: give each step a row, and remove unused columns"
CLOCKS = ("time", "duration")
# The unit of a column of dates.
DATE = "date"
USUAL_UNITS = {"time": "s", "duration": "ms", "bw": "Mbit/s", "delay": "ms", "rtt": "ms", "loss": "%"}

# The first that fits wins, so that a loss rate is a loss and a round-trip time is no time.
_WORDS = {
    "loss": {"loss", "plr", "packetloss", "lossrate", "drop"},
    "rtt": {"rtt", "ping", "roundtrip"},
    "delay": {"delay", "owd"},
    "latency": {"latency"},
    "bw": {"bw", "bandwidth", "rate", "bitrate", "datarate", "throughput", "tput", "capacity", "goodput"},
    "duration": {"duration", "dur", "dt", "interval", "period"},
    "time": {"time", "t", "ts", "timestamp", "datetime", "elapsed", "epoch", "unixtime", "start", "offset"},
}
_SIDE_WORDS = {
    **dict.fromkeys(("down", "dl", "downlink", "download", "downstream", "inbound", "rx"), "downlink"),
    **dict.fromkeys(("up", "ul", "uplink", "upload", "upstream", "outbound", "out", "tx"), "uplink"),
}
_FILLERS = {"in", "of", "mean", "avg", "average", "link", "packet", "pkt", "available", "measured", "one", "way"}
_FILLERS |= {"oneway", "unix", "utc", "iso", "stamp", "date", "since", "relative", "rel", "data", "bit", "speed"}
_KNOWN = _FILLERS.union(*_WORDS.values(), _SIDE_WORDS, TIMES, SHARES)
_MAX_NAME_CHARACTERS = 100
_IN = re.compile("(?<![a-z])in(?![a-z])", re.IGNORECASE)


class Column(NamedTuple):
    """`quantity` is a key of USUAL_UNITS, "action", "skip" or "unclear". `unit` is "" if none is stated.

    `is_guess` marks one that gives way to a better named column of its quantity.
    """

    name: str
    quantity: str
    unit: str = ""
    side: str = "both"
    is_guess: bool = False

    def spelling(self) -> str:
        """As --columns takes it, with the usual unit in the place of a missing one."""
        if self.quantity == "action" or self.unit == DATE:
            return self.quantity
        if self.quantity not in USUAL_UNITS:
            return "skip"
        prefix = "" if self.side == "both" else self.side.removesuffix("link") + "-"
        return f"{prefix}{self.quantity}:{self.unit or USUAL_UNITS[self.quantity]}"


def spelling(columns: list[Column]) -> str:
    return ",".join(column.spelling() for column in columns)


def parse_columns(text: str) -> list[Column]:
    """Read the likes of `time:s,down-bw:Mbit/s,skip`."""
    columns = []
    for part in text.split(","):
        name, _, unit = part.strip().partition(":")
        prefix, dash, quantity = name.lower().rpartition("-")
        quantity = "bw" if quantity in _WORDS["bw"] else quantity
        if quantity not in (*USUAL_UNITS, "action", "skip"):
            raise unknown_word("column", name, (*USUAL_UNITS, "action", "skip"))
        if dash and (prefix not in _SIDE_WORDS or quantity in (*CLOCKS, "action", "skip")):
            raise usage_error(f"unknown column {quote(name)}: put down- or up- only before bw, delay, rtt or loss")
        if quantity in USUAL_UNITS and (unit or quantity != "time") and unit_size(quantity, unit) is None:
            example = f"{name}:{USUAL_UNITS[quantity]}" + (f" or {name}:fraction" if quantity == "loss" else "")
            raise usage_error(f"column {quote(part)} has no unit that fits it: write, for example, {example}")
        columns.append(Column(part.strip(), quantity, unit, _SIDE_WORDS.get(prefix, "both")))
    return columns


def read_name(name: str, *, in_is_a_side: bool = False) -> Column:
    """Understand a name in a header, such as `Bandwidth (Mbit/s)`, `delay in ms` or `upDelayMs`."""
    if len(name) > _MAX_NAME_CHARACTERS:
        return Column(name, "skip")
    text = re.sub(r"(?<=[a-z]{2}|In|Up|Dl|Ul|Rx|Tx)(?=[A-Z])", " ", name)
    if in_is_a_side:
        text = _IN.sub("down", text, count=1)
    rate = next((match for match in RATE.finditer(text) if match["per"] or match["prefix"]), None)
    if rate:
        text = f"{text[: rate.start()]} {text[rate.end() :]}"
    words = re.findall(r"0-1|%|(?:[^\W_]|\ufffd)+", re.sub(r"round[ _-]trip", "rtt", text.lower()))
    if words == ["action"]:
        return Column(name, "action")
    sides = {_SIDE_WORDS[word] for word in words if word in _SIDE_WORDS}
    side = sides.pop() if len(sides) == 1 else "both"
    quantity = next((quantity for quantity, names in _WORDS.items() if names.intersection(words)), None)
    is_plain = _KNOWN.issuperset(words)
    if rate and (rate["per"] or quantity == "bw" or unit_size("bw", rate[0])):
        return Column(name, "bw", rate[0] if unit_size("bw", rate[0]) else "", side, not is_plain)
    if quantity is None and is_plain:
        if side != "both":
            return Column(name, "unclear", side=side)
        if words in (["date"], ["s"], ["sec"], ["second"], ["seconds"]):
            return Column(name, "time", "" if words == ["date"] else "s", is_guess=True)
    if quantity == "latency":
        quantity = "delay" if side != "both" or {"way", "oneway"}.intersection(words) else "rtt"
    # A unit may be spelled twice, as in loss_pct above a row of units.
    units = list({size: word for word in words if quantity and (size := unit_size(quantity, word))}.values())
    # In min_rtt_ms, min is no unit.
    if quantity is None or len(units) > 1 or (units == ["min"] and quantity in ("delay", "rtt")):
        return Column(name, "skip")
    if not is_plain:
        # Such as queue_delay_ms or path_loss_db, which are not the link's. A time in a unit unknown to us is one.
        is_time = quantity == "time" and bool({"time", "timestamp"}.intersection(words))
        return Column(name, "time", "".join(units), is_guess=True) if is_time else Column(name, "skip")
    return Column(name, quantity, "".join(units), "both" if quantity in CLOCKS else side)


def read_header(names: list[str]) -> list[Column]:
    # Mostly "in" only leads to a unit. It is a direction where another name has "out" in its place.
    twins = {name.lower().replace("out", "in", 1) for name in names if "out" in name.lower()}
    columns = [read_name(name, in_is_a_side=name.lower() in twins) for name in names]
    sure = {(column.quantity, column.side) for column in columns if not column.is_guess}
    # Beside a stated one-way delay, a round trip adds nothing.
    has_delay = any(quantity == "delay" for quantity, _ in sure)
    return [
        Column(column.name, "skip")
        if (column.is_guess and (column.quantity, column.side) in sure) or (column.quantity == "rtt" and has_delay)
        else column
        for column in columns
    ]
