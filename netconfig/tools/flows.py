"""Tells the flow of a captured packet from its headers."""

from ipaddress import ip_address

_PROTOCOLS = {1: "icmp", 6: "tcp", 17: "udp", 58: "icmp6"}
_WITH_PORTS = (6, 17)
_PORTS_BYTES = 4


def flow_key(packet: bytes) -> bytes:
    """Return the protocol, the addresses and any ports, or nothing if too little of the packet was kept."""
    if len(packet) >= 20 and packet[0] >> 4 == 4:
        protocol, addresses, payload = packet[9], packet[12:20], (packet[0] & 0x0F) * 4
        is_first_fragment = not int.from_bytes(packet[6:8], "big") & 0x1FFF
    elif len(packet) >= 40 and packet[0] >> 4 == 6:
        protocol, addresses, payload, is_first_fragment = packet[6], packet[8:40], 40, True
    else:
        return b""
    ports = packet[payload : payload + _PORTS_BYTES] if protocol in _WITH_PORTS and is_first_fragment else b""
    return bytes([protocol]) + ports.ljust(_PORTS_BYTES, b"\0") + addresses


def flow_name(key: bytes) -> str:
    if not key:
        return "other packets"
    ports, addresses = key[1 : 1 + _PORTS_BYTES], key[1 + _PORTS_BYTES :]
    half = len(addresses) // 2
    source, destination = _end(addresses[:half], ports[:2]), _end(addresses[half:], ports[2:])
    return f"{_PROTOCOLS.get(key[0], f'protocol {key[0]}')} {source} > {destination}"


def _end(packed: bytes, port: bytes) -> str:
    address, number = ip_address(packed), int.from_bytes(port, "big")
    if not number:
        return str(address)
    return f"[{address}]:{number}" if address.version == 6 else f"{address}:{number}"
