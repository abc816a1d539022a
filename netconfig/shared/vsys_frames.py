"""How a request or a reply crosses vsys's FIFOs, which all of a sliver's calls share: `#netconfig:ID:CRC:BASE64`.

The id tells calls apart, and the checksum finds a frame that another reader or writer tore. With no blank in it, no
piece of a frame can pass for one of the original one-line requests.
"""

import binascii

MARK = b"#netconfig:"
MAX_FRAME_BYTES = 32 * 1024 * 1024

GET_TICKET = b"ticket"
USE_TICKET = b"once "
UNKNOWN_TICKET = "unknown_ticket"

_MAX_ID_BYTES = 64


def pack(call_id: bytes, payload: bytes) -> bytes:
    return b"%s%s:%s:%s" % (MARK, call_id, _checksum(call_id, payload), binascii.b2a_base64(payload))


def unpack(line: bytes) -> tuple[bytes, bytes] | None:
    """Return the id and the payload of the frame that ends a line, if a whole one does."""
    _, mark, frame = line.rpartition(MARK)
    try:
        call_id, checksum, encoded = frame.split(b":")
        payload = binascii.a2b_base64(encoded)
    except ValueError:
        return None
    is_whole = mark and len(call_id) <= _MAX_ID_BYTES and checksum == _checksum(call_id, payload)
    return (call_id, payload) if is_whole else None


def _checksum(call_id: bytes, payload: bytes) -> bytes:
    return b"%08x" % binascii.crc32(payload, binascii.crc32(call_id))
