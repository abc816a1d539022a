// Reads a packet's headers, trusting no length.
#pragma once

#include "shared.h"

// As this node sees it, so that both directions of a flow give the same key. Ports are in host order.
struct flow {
    struct address local, remote;
    __u16 local_port, remote_port;
    __u16 protocol, ipv6;
};

enum { SYN = 0x02, ACK = 0x10 };
enum { ECHO_REQUEST = 1, ECHO_REPLY };

struct packet {
    struct flow flow;
    __u32 fragment_id, fragment_start, fragment_bytes;
    __u32 uid_plus_one, gid_plus_one;
    __u16 network, transport;
    __u8 inbound, has_ports, more_fragments, tcp_flags, has_payload, echo;
    // Seen from the container behind a sliver's interface, and not from this node.
    __u8 of_guest;
    // On its way through this node. With NAT, it is so where both of its addresses are those of its ends.
    __u8 transit;
    __u8 is_not_ip;
    // An ICMP error.
    __u8 is_error;
    // Why it must not be taken, if that is known before its kernel state is looked at.
    __u8 obstacle;
    // Nothing but its socket tells of it, and that has no peer.
    __u8 remote_is_unknown;
    // Nothing shows that NAT leaves it to the socket at its port.
    __u8 is_untried;
    // How many needed entries the shared tables have lost for its sake.
    __u8 forgotten;
    // Those of `SKIPS_SLIVER`, `SKIPS_ADMIN` and `MAY_FRAGMENT` that an earlier pass has left it.
    __u32 flags;
    // The fragments of its datagram that came before it, the first.
    __u32 early_fragments;
};
PER_CPU(packet)

INLINE bool is_fragment(const struct packet *packet) { return packet->fragment_start || packet->more_fragments; }

INLINE bool opens_connection(const struct packet *packet) { return (packet->tcp_flags & (SYN | ACK)) == SYN; }

// Makes the current packet what its other end sees.
GLOBAL int turn(void) {
    struct packet *packet = current_packet();
    if (!packet) return 0;
    struct flow *flow = &packet->flow;
    struct address address = flow->local;
    __u16 port = flow->local_port;
    flow->local = flow->remote, flow->local_port = flow->remote_port;
    flow->remote = address, flow->remote_port = port;
    packet->inbound = !packet->inbound;
    return 0;
}

INLINE struct address mapped(__u32 ipv4) { return (struct address){0, (__u64)ipv4 << 32 | NET32(0xffff)}; }

INLINE __u32 unmapped(const struct address *address) { return address->low >> 32; }

INLINE bool is_multicast(const struct address *address, bool ipv6) {
    __u32 ipv4 = NET32(unmapped(address));
    return ipv6 ? NET64(address->high) >> 56 == 0xff : ipv4 >> 28 == 0xe || ipv4 == 0xffffffff;
}

INLINE bool parse_ipv4(struct __sk_buff *skb, struct packet *packet) {
    enum { MORE = 0x2000, OFFSET = 0x1fff };
    struct {
        __u8 version_and_words, tos;
        __u16 length, id, fragment;
        __u8 ttl, protocol;
        __u16 checksum;
        __u32 source, destination;
    } header;
    if (bpf_skb_load_bytes(skb, packet->network, &header, sizeof header)) return false;
    __u32 bytes = (header.version_and_words & 15) * 4;
    if (header.version_and_words >> 4 != 4 || bytes < sizeof header) return false;
    packet->flow.local = mapped(header.source);
    packet->flow.remote = mapped(header.destination);
    packet->flow.protocol = header.protocol;
    packet->transport = packet->network + bytes;
    packet->fragment_id = (__u32)header.protocol << 16 | header.id;
    packet->fragment_start = (NET16(header.fragment) & OFFSET) * 8;
    packet->fragment_bytes = NET16(header.length) - bytes;
    packet->more_fragments = !!(NET16(header.fragment) & MORE);
    return true;
}

INLINE bool parse_ipv6(struct __sk_buff *skb, struct packet *packet) {
    enum { HOP_BY_HOP = 0, ROUTING = 43, FRAGMENTED = 44, OPTIONS = 60, MOST_EXTENSIONS = 6 };
    struct {
        __u8 version, flow[3];
        __u16 length;
        __u8 next, hops;
        struct address source, destination;
    } header;
    if (bpf_skb_load_bytes(skb, packet->network, &header, sizeof header) || header.version >> 4 != 6) return false;
    packet->flow.local = header.source;
    packet->flow.remote = header.destination;
    packet->flow.ipv6 = true;
    __u32 at = packet->network + sizeof header, end = at + NET16(header.length);
    __u8 next = header.next;
    for (int walked = 0; walked < MOST_EXTENSIONS && !packet->fragment_start; walked++) {
        struct {
            __u8 next, words;
            __u16 fragment;
            __u32 id;
        } extension;
        if (next != HOP_BY_HOP && next != ROUTING && next != FRAGMENTED && next != OPTIONS) break;
        if (bpf_skb_load_bytes(skb, at, &extension, sizeof extension)) return false;
        at += next == FRAGMENTED ? 8 : (extension.words + 1) * 8;
        if (next == FRAGMENTED) {
            packet->fragment_id = extension.id;
            packet->fragment_start = NET16(extension.fragment) & ~7;
            packet->fragment_bytes = end - at;
            packet->more_fragments = NET16(extension.fragment) & 1;
        }
        next = extension.next;
    }
    packet->flow.protocol = next;
    packet->transport = at;
    return true;
}

// False for neighbour and listener discovery, which are never emulated.
INLINE bool parse_transport(struct __sk_buff *skb, struct packet *packet) {
    struct {
        __u16 source, destination;
        __u32 sequence, acknowledged;
        __u8 words, flags;
    } header;
    __u16 protocol = packet->flow.protocol;
    if (protocol == TCP) {
        if (bpf_skb_load_bytes(skb, packet->transport, &header, 14)) return false;
        packet->tcp_flags = header.flags;
        packet->has_payload = skb->len > (__u32)packet->transport + (header.words >> 4) * 4;
    } else if (protocol == UDP) {
        if (bpf_skb_load_bytes(skb, packet->transport, &header, 8)) return false;
    } else {
        __u8 type, ipv6 = packet->flow.ipv6;
        if (protocol != (ipv6 ? ICMP6 : ICMP)) return true;
        if (bpf_skb_load_bytes(skb, packet->transport, &type, 1)) return false;
        packet->echo = type == (ipv6 ? 128 : 8) ? ECHO_REQUEST : type == (ipv6 ? 129 : 0) ? ECHO_REPLY : 0;
        packet->is_error = ipv6 ? type >= 1 && type <= 4 : type == 3 || type == 11 || type == 12;
        return !ipv6 || !((type >= 130 && type <= 137) || type == 143);
    }
    packet->flow.local_port = NET16(header.source);
    packet->flow.remote_port = NET16(header.destination);
    packet->has_ports = true;
    return true;
}

// Makes this the current packet, as its sender sees it. False for what is never emulated.
GLOBAL int parse(struct __sk_buff *skb, __u32 network) {
    struct packet *packet = current_packet();
    if (!packet) return false;
    *packet = (struct packet){.network = network};
    if (skb->protocol == NET16(ETHER_IPV4)) {
        if (!parse_ipv4(skb, packet)) return false;
    } else if (skb->protocol != NET16(ETHER_IPV6) || !parse_ipv6(skb, packet)) {
        return false;
    }
    // A later fragment has payload where the ports would be.
    return packet->fragment_start || parse_transport(skb, packet);
}

// Makes the current packet, an inbound ICMP error, look like an answer to the packet that it quotes.
GLOBAL int parse_quoted(struct __sk_buff *skb) {
    enum { ICMP_BYTES = 8 };
    struct packet *packet = current_packet();
    if (!packet) return false;
    packet->network = packet->transport + ICMP_BYTES;
    if (!(packet->flow.ipv6 ? parse_ipv6(skb, packet) : parse_ipv4(skb, packet)) || packet->fragment_start)
        return false;
    // A router need quote no more of the transport's header than its first eight bytes.
    __u16 start[2];
    if (bpf_skb_load_bytes(skb, packet->transport, start, sizeof start)) return false;
    __u16 protocol = packet->flow.protocol;
    if (protocol == TCP || protocol == UDP) {
        packet->flow.local_port = NET16(start[0]);
        packet->flow.remote_port = NET16(start[1]);
        packet->has_ports = true;
    } else if (protocol == (packet->flow.ipv6 ? ICMP6 : ICMP) &&
               NET16(start[0]) >> 8 == (packet->flow.ipv6 ? 128 : 8)) {
        packet->echo = ECHO_REPLY;
    }
    return true;
}
