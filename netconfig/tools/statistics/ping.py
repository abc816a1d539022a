"""Reads the output of ping: iputils, BSD and macOS, busybox, and Windows."""

import math
import re
from array import array
from collections.abc import Iterable

import numpy as np

from netconfig.tools.files import without_padding
from netconfig.tools.statistics.samples import Measurement, UnreadableError, check_count, checked_delay

# The words around these differ by language, so they are not relied on.
_TIME = re.compile(r"[^\W\d]([=<])(\d{1,12}(?:[.,]\d{1,9})?) ?(?:ms|\u043c\u0441)", re.IGNORECASE)
_SEQUENCE = re.compile(r"(?:icmp_[sr]eq[= ]|\bseq=)(\d{1,9})")
_STAMP = re.compile(r"\[(\d{1,12}[.,]\d{1,9})\]")
_SENDER = re.compile(r"from (\S+)")
_HEADER = re.compile(r"PING6\(|PING \S+ ?\(")
_SUMMARY = re.compile(r"(\d{1,12}) packets transmitted, (\d{1,12}) ")
_DURATION = re.compile(r"time (\d{1,12}) ?ms")
_WINDOWS_HEADER = re.compile(r"Pinging .* bytes")

_WRAP = 65536
# A number this far behind the highest is a late reply. One further behind has wrapped.
_LATEST_REPLY = 8192
_DEFAULT_INTERVAL_MS = 1000.0


def is_ping_line(text: str) -> bool:
    text = text.strip()
    if text.startswith("#"):
        return False
    return bool(_HEADER.match(text) or _WINDOWS_HEADER.match(text) or _SEQUENCE.search(text) or _is_reply(text))


def _is_reply(text: str) -> bool:
    return bool(_TIME.search(text)) and ":" in text


def read_ping(lines: Iterable[tuple[int, str]], path: str, interval_ms: float | None) -> Measurement:
    """Read the output of ping. Several runs in one file are joined."""
    log = _Log()
    for number, text in without_padding(lines, path, lambda: len(log.delays)):
        if not text.lstrip().startswith("#"):
            log.read(number, text.strip())
    log.end_run()
    if not log.delays and log.unlisted:
        raise UnreadableError("it has ping's summary but no replies: run ping without -q and -f")
    notes = []
    if log.unlisted:
        notes.append("ping's summary counts other replies than the file lists, so only the listed ones are used")
    if len(log.senders) > 1:
        notes.append("several hosts answered, and are taken for one path: ping one host, not a broadcast address")
    if interval_ms is None and log.timed_steps and log.timed_ms > 0:
        interval_ms = log.timed_ms / log.timed_steps
    elif interval_ms is None:
        interval_ms = _DEFAULT_INTERVAL_MS
        notes.append("the file does not tell the time between pings, so 1 s is assumed: --interval sets it")
    return Measurement(
        np.array(log.delays), format="ping", duplicates=log.duplicates, interval_ms=interval_ms, notes=tuple(notes)
    )


class _Log:
    def __init__(self) -> None:
        self.delays = array("d")
        self.duplicates = 0
        self.senders: set[str] = set()
        self.unlisted = False
        self.timed_ms = 0.0
        self.timed_steps = 0
        self._untimed_line: int | None = None
        self._start_run(None)

    def _start_run(self, first_sequence: int | None) -> None:
        self._start = len(self.delays)
        self._first_sequence = first_sequence
        self._answered = 0
        self._is_windows = False
        # The first and the latest probe whose time of sending is known.
        self._stamps: list[tuple[int, float]] = []

    def end_run(self, next_first_sequence: int | None = None) -> None:
        if len(self._stamps) == 2:
            (first, began_ms), (last, ended_ms) = self._stamps
            self.timed_steps += last - first
            self.timed_ms += ended_ms - began_ms
        self._start_run(next_first_sequence)

    def read(self, number: int, text: str) -> None:
        if sequence := _SEQUENCE.search(text):
            self._read_numbered(number, text, int(sequence[1]))
        elif _HEADER.match(text):
            # Only iputils counts from 1, and only it has no colon here.
            self.end_run(0 if "): " in text or text.startswith("PING6") else 1)
        elif summary := _SUMMARY.match(text):
            self._read_summary(number, text, int(summary[1]), int(summary[2]))
        elif _WINDOWS_HEADER.match(text) or (text.endswith(":") and " 32 " in text):
            self.end_run()
            self._is_windows = True
        elif _is_reply(text):
            self._is_windows = True
            self._grow(len(self.delays) + 1, number)
            self.delays[-1] = _round_trip(text, number)
        elif text.endswith(":"):
            self._is_windows = False
        elif (self._is_windows and text.endswith(".")) or text == "Request timed out.":
            # Windows prints a sentence for each failure, in the user's language, and no sequence numbers.
            self._grow(len(self.delays) + 1, number)

    def _read_numbered(self, number: int, text: str, sequence: int) -> None:
        if self._untimed_line is not None:
            remedy = "correct the line, or if ping prints no times give it a size of 16 bytes or more"
            raise UnreadableError(f"the reply has no time such as time=12.3 ms: {remedy}", self._untimed_line)
        delay = _round_trip(text, number)
        if math.isnan(delay) and "bytes from" in text:
            # This passes on the last line, which may have been cut short.
            self._untimed_line = number
            return
        place = self._place(sequence, number)
        if math.isnan(delay) or "BAD CHECKSUM" in text:
            return
        if len(self.senders) < 2 and (sender := _SENDER.search(text)):
            self.senders.add(sender[1])
        if not math.isnan(self.delays[place]):
            if "DUP" in text or len(self.senders) > 1 or sequence > 1 or place == len(self.delays) - 1:
                self.duplicates += 1
                return
            # Another run, whose header was filtered out.
            self.end_run()
            place = self._place(sequence, number)
        self.delays[place] = delay
        self._answered += 1
        if (stamp := _STAMP.match(text)) and (not self._stamps or place > self._stamps[-1][0]):
            self._stamps[1:] = [(place, float(stamp[1].replace(",", ".")) * 1000 - delay)]

    def _place(self, sequence: int, number: int) -> int:
        """Return the probe's index, with room made for it."""
        if self._first_sequence is None or (sequence == 0 and len(self.delays) == self._start):
            self._first_sequence = sequence
        highest = len(self.delays) - self._start - 1
        ahead = (sequence - self._first_sequence - highest) % _WRAP
        offset = highest + (ahead - _WRAP if highest >= 0 and ahead > _WRAP - _LATEST_REPLY else ahead)
        if offset < 0:
            # A file without a header began with a reply that had overtaken this one.
            self.delays[self._start : self._start] = array("d", [math.nan]) * -offset
            self._first_sequence, self._stamps, offset = sequence, [], 0
        self._grow(self._start + offset + 1, number)
        return self._start + offset

    def _read_summary(self, number: int, text: str, sent: int, received: int) -> None:
        if received != self._answered:
            self.unlisted = True
        else:
            self._grow(self._start + sent, number)
        if len(self._stamps) < 2 and sent > 1 and (duration := _DURATION.search(text)):
            self._stamps = [(0, 0.0), (sent - 1, float(duration[1]))]
        self.end_run()

    def _grow(self, length: int, number: int) -> None:
        check_count(length, number)
        self.delays.extend(array("d", [math.nan]) * (length - len(self.delays)))


def _round_trip(text: str, number: int) -> float:
    if not (found := _TIME.search(text)):
        return math.nan
    value = checked_delay(float(found[2].replace(",", ".")), number)
    return value / 2 if found[1] == "<" else value
