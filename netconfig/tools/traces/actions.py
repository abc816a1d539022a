"""RplTrc's action traces: a 32-bit word for each packet, with two bits of action and thirty of microseconds.

They may hold billions of words, so only their top bytes are scanned, and never in a Python loop.
"""

from array import array
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise

from netconfig.tools.traces.recording import Curves, EntryError, Recording, Side, pack, unpack

ENTRY_BYTES = 4
MAX_ENTRIES = 2**32
MAX_DUPLICATES = 15
DELAY_BITS = 30
DROP, NORMAL, DUPLICATE, UNUSED = (code << DELAY_BITS for code in range(4))
MAX_MICROSECONDS = NORMAL - 1
# The mean delay of a longer trace comes from an even sample of this many words.
SAMPLE_WORDS = 2**18

_LETTERS = b"".join(letter * 64 for letter in (b"d", b"n", b"c", b"x"))
_FAULTS = {
    b"x": "its action is 11, which RplTrc leaves unused: check that the file is whole, and its --byte-order",
    b"cd": "a drop follows a duplicate: give the copy's delay there",
    b"c" * (MAX_DUPLICATES + 1): f"more than the limit of {MAX_DUPLICATES} duplicates come in a row: use fewer",
}
_RUN_WORDS = 32
_WORDS_TO_RECOGNISE = 2048
_PLAUSIBLE_MICROSECONDS = 60 * 10**6


class Builder:
    def __init__(self) -> None:
        self.recording = Recording()
        self._tail = b""
        self._drops = 0
        self._duplicates = 0

    def add(self, words: Sequence[int]) -> None:
        self.add_bytes(pack(array("I", words)))

    def add_bytes(self, content: bytes) -> None:
        letters = _letters(content)
        duplicates = letters.count(b"c")
        if duplicates or b"x" in letters or self._tail.endswith(b"c"):
            joined = self._tail + letters
            if found := [(joined.find(bad) + len(bad) - 1, why) for bad, why in _FAULTS.items() if bad in joined]:
                at, problem = min(found)
                raise EntryError(problem, at - len(self._tail))
        self._tail = (self._tail + letters[-MAX_DUPLICATES:])[-MAX_DUPLICATES:]
        self._drops += letters.count(b"d")
        self._duplicates += duplicates
        self.recording.append(content)

    def finish(self) -> Side:
        if not (entries := self.recording.size // ENTRY_BYTES):
            raise EntryError("it has no actions: add some")
        if self._tail.endswith(b"c"):
            raise EntryError("it ends with a duplicate: add the copy's delay after that")
        delays = _sample_delays(self.recording, 0, entries, SAMPLE_WORDS) or [0]
        mean = round(sum(delays) * 1000 / len(delays))
        least = min(delays) * 1000 if entries <= SAMPLE_WORDS else 0
        return Side(self.recording.sha256, entries, 0, None, mean, least, self._drops / (entries - self._duplicates))


def find_byte_order(head: bytes) -> str | None:
    """Return the order in which a file's first bytes are likely actions, or None if they are so in neither."""
    head = head[: min(len(head) // ENTRY_BYTES, _WORDS_TO_RECOGNISE) * ENTRY_BYTES]
    found = {}
    for order in ("little", "big"):
        words = unpack("I", head, order)
        delays = [word - NORMAL for word in words if NORMAL <= word < DUPLICATE]
        odd = sum(word >= UNUSED or 2**24 <= word < NORMAL for word in words)
        if delays and odd <= max(1, len(words) // 10):
            found[order] = (odd, sum(delays) / len(delays))
    if len(words) > 16:
        found = {order: score for order, score in found.items() if score[1] < _PLAUSIBLE_MICROSECONDS}
    if len(found) < 2:
        return next(iter(found), None)
    little, big = found["little"], found["big"]
    # Read in the wrong order, milliseconds turn into many seconds.
    return "big" if big[0] <= little[0] and little[1] > max(10**6, 4 * big[1]) else "little"


def words(recording: Recording) -> Iterator[int]:
    return chain.from_iterable(unpack("I", chunk) for chunk in recording.chunks())


def details(recording: Recording, side: Side) -> dict[str, int]:
    drops, duplicates = _count(recording, 0, side.entries)
    return {"packets": side.entries - duplicates, "drops": drops, "duplicates": duplicates}


def curves(recording: Recording, side: Side, points: int) -> Curves:
    """Return the delay and the loss in bins of packets. A bin in which every packet is dropped has no delay."""
    points = min(points, side.entries)
    starts: list[float | None] = []
    means: list[float | None] = []
    losses: list[float | None] = []
    packets = 0
    for start, end in pairwise(side.entries * at // points for at in range(points + 1)):
        drops, duplicates = _count(recording, start, end)
        delays = _sample_delays(recording, start, end, max(1024, SAMPLE_WORDS // points))
        starts.append(packets)
        means.append(sum(delays) / len(delays) / 1000 if delays else None)
        losses.append(drops / max(1, end - start - duplicates))
        packets += end - start - duplicates
    return {"x": starts, "rate_bps": None, "delay_ms": means, "loss": losses}


def _letters(content: bytes) -> bytes:
    return content[3::4].translate(_LETTERS)


def _count(recording: Recording, start: int, end: int) -> tuple[int, int]:
    drops = duplicates = 0
    for letters in map(_letters, recording.chunks(start * ENTRY_BYTES, end * ENTRY_BYTES)):
        drops += letters.count(b"d")
        duplicates += letters.count(b"c")
    return drops, duplicates


def _sample_delays(recording: Recording, start: int, end: int, most: int) -> list[int]:
    if end - start <= most:
        content = recording.read(start * ENTRY_BYTES, (end - start) * ENTRY_BYTES)
    else:
        runs = most // _RUN_WORDS
        places = (start + (end - start) * at // runs for at in range(runs))
        content = b"".join(recording.read(place * ENTRY_BYTES, _RUN_WORDS * ENTRY_BYTES) for place in places)
    return [word & MAX_MICROSECONDS for word in unpack("I", content) if word >= NORMAL]
