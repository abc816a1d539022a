"""The running kernel's type information (BTF), with a change that makes the classifier read another field."""

import struct
from collections.abc import Iterator
from pathlib import Path

_STRUCT, _UNION = 4, 5
# By kind: the bytes that follow a type once, and for each of its members.
_TRAILERS = {
    1: (4, 0),
    3: (12, 0),
    4: (0, 12),
    5: (0, 12),
    6: (0, 8),
    13: (0, 8),
    14: (4, 0),
    15: (0, 12),
    17: (4, 0),
    19: (0, 12),
}
_OFFSET_BITS = (1 << 24) - 1


def with_field_moved(field: str, *, onto: str) -> bytes:
    """In each structure that has both, the first starts where the second does."""
    types = bytearray(Path("/sys/kernel/btf/vmlinux").read_bytes())
    header, types_at, types_length, names_at = struct.unpack_from("4I", types, 4)
    names_at += header
    moved, target = (types.index(f"\0{name}\0".encode(), names_at) + 1 - names_at for name in (field, onto))
    count = 0
    for members in _structures(types, header + types_at, header + types_at + types_length):
        places = {struct.unpack_from("I", types, member)[0]: member + 8 for member in members}
        if moved in places and target in places:
            old, new = (struct.unpack_from("I", types, places[name])[0] for name in (moved, target))
            struct.pack_into("I", types, places[moved], old & ~_OFFSET_BITS | new & _OFFSET_BITS)
            count += 1
    assert count, f"no structure of this kernel has both {field} and {onto}"
    return bytes(types)


def _structures(types: bytearray, place: int, end: int) -> Iterator[range]:
    """The places of each one's members."""
    while place < end:
        (info,) = struct.unpack_from("I", types, place + 4)
        kind, members = info >> 24 & 31, info & 0xFFFF
        once, each = _TRAILERS.get(kind, (0, 0))
        start, place = place + 12, place + 12 + once + each * members
        if kind in (_STRUCT, _UNION):
            yield range(start, place, each)
