"""Packets that no ordinary socket would send."""

import socket
import struct

SENDER_MAC = "02:00:00:00:00:01"


def checksum(data: bytes) -> int:
    total: int = sum(struct.unpack(f"!{len(data) // 2}H", data))
    return -total % 0xFFFF


def ipv4_packet(source: str, destination: str, protocol: int, content: bytes, dscp: int = 0) -> bytes:
    addresses = socket.inet_aton(source) + socket.inet_aton(destination)
    start = struct.pack("!2BH4x2B", 0x45, dscp << 2, 20 + len(content), 64, protocol)
    return start + struct.pack("!H", checksum(start + addresses)) + addresses + content


def udp_datagram(source_port: int, destination_port: int, payload: bytes = b"") -> bytes:
    return struct.pack("!4H", source_port, destination_port, 8 + len(payload), 0) + payload


def ipv4_datagram(source: tuple[str, int], destination: tuple[str, int], payload: bytes) -> bytes:
    return ipv4_packet(source[0], destination[0], socket.IPPROTO_UDP, udp_datagram(source[1], destination[1], payload))


def frame(destination_mac: str, ether_type: int, content: bytes, source_mac: str = SENDER_MAC) -> bytes:
    return bytes.fromhex((destination_mac + source_mac).replace(":", "")) + struct.pack("!H", ether_type) + content


def tagged_frame(destination_mac: str, tag: int, ipv4_packet: bytes) -> bytes:
    """`tag` is 802.1Q's: the priority in the top three bits, and the VLAN in the low twelve."""
    return frame(destination_mac, 0x8100, struct.pack("!2H", tag, 0x0800) + ipv4_packet)


def labelled_frame(destination_mac: str, label: int, ipv4_packet: bytes, source_mac: str = SENDER_MAC) -> bytes:
    """With one MPLS label, of traffic class 5 and with a time to live of 9."""
    return frame(
        destination_mac, 0x8847, struct.pack("!I", label << 12 | 5 << 9 | 1 << 8 | 9) + ipv4_packet, source_mac
    )


def echo_request(identifier: int, sequence: int) -> bytes:
    fields = struct.pack("!2H", identifier, sequence)
    return b"\x08\x00" + struct.pack("!H", checksum(b"\x08\x00" + fields)) + fields
