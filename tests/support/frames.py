"""Packets that no ordinary socket would send."""

import socket
import struct


def checksum(data: bytes) -> int:
    total: int = sum(struct.unpack(f"!{len(data) // 2}H", data))
    return -total % 0xFFFF


def ipv4_datagram(source: tuple[str, int], destination: tuple[str, int], payload: bytes) -> bytes:
    udp = struct.pack("!4H", source[1], destination[1], 8 + len(payload), 0) + payload
    addresses = socket.inet_aton(source[0]) + socket.inet_aton(destination[0])
    start = struct.pack("!BxH4xBB", 0x45, 20 + len(udp), 64, socket.IPPROTO_UDP)
    return start + struct.pack("!H", checksum(start + addresses)) + addresses + udp


def tagged_frame(destination_mac: str, tag: int, ipv4_packet: bytes) -> bytes:
    """`tag` is 802.1Q's: the priority in the top three bits, and the VLAN in the low twelve."""
    macs = bytes.fromhex(f"{destination_mac}02:00:00:00:00:01".replace(":", ""))
    return macs + struct.pack("!3H", 0x8100, tag, 0x0800) + ipv4_packet


def echo_request(identifier: int, sequence: int) -> bytes:
    fields = struct.pack("!2H", identifier, sequence)
    return b"\x08\x00" + struct.pack("!H", checksum(b"\x08\x00" + fields)) + fields
