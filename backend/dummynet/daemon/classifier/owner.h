// Finds who holds a packet's local socket. When in doubt, the packet has no owner.
#pragma once

#include "holder.h"
#include "packet.h"

// Owners of flows whose socket a packet does not lead to: it is closing, not yet made, or hidden by NAT.
struct known_flow {
    __u64 seen;
    __u32 holder, translated;
};
MAP(flows, LRU_HASH, 1 << 16, 0, struct flow, struct known_flow);
// Longer than TIME-WAIT, and as long as connection tracking remembers UDP.
#define FLOW_LIFE (120 * SECOND)

// Users can choose the same id and sequence, so the payload's start, where ping puts its clock, is part of the key.
struct echo_key {
    struct address local, remote;
    __u8 id_sequence_payload[24];
};
struct echo {
    __u64 sent;
    __u32 holder, answered;
};
MAP(echoes, LRU_HASH, 1 << 14, 0, struct echo_key, struct echo);
#define ECHO_PATIENCE (10 * SECOND)

// What a datagram's first fragment showed.
struct datagram_key {
    struct address local, remote;
    __u32 id;
    __u16 inbound, of_guest;
};
struct datagram {
    __u64 seen;
    __u32 holder, bytes_seen, bytes_in_all, uid_plus_one, gid_plus_one;
    __u16 local_port, remote_port, protocol, has_ports;
};
MAP(datagrams, LRU_HASH, 1 << 12, 0, struct datagram_key, struct datagram);
#define DATAGRAM_LIFE (5 * SECOND)

INLINE bool is_local(const struct address *address, bool ipv6) {
    if (!ipv6 && NET32(unmapped(address)) >> 24 == 127) return NET32(unmapped(address)) != 0x7fffffff;
    return bpf_map_lookup_elem(&local_addresses, address);
}

INLINE struct known_flow *recall_flow(const struct flow *flow) { return bpf_map_lookup_elem(&flows, flow); }

INLINE void note_flow(const struct flow *flow, __u32 holder, bool translated) {
    struct known_flow *known = recall_flow(flow);
    if (!translated && (flow->protocol != TCP || sliver_of(holder) == ADMIN)) {
        if (known) bpf_map_delete_elem(&flows, flow);
        return;
    }
    struct known_flow fresh = {bpf_ktime_get_ns(), holder, translated};
    if (!known || known->holder != holder || known->translated != translated || fresh.seen - known->seen > SECOND)
        bpf_map_update_elem(&flows, flow, &fresh, BPF_ANY);
}

INLINE bool is_fresh(const struct known_flow *known) { return bpf_ktime_get_ns() < known->seen + FLOW_LIFE; }

INLINE void echo_key(struct __sk_buff *skb, const struct packet *packet, struct echo_key *key) {
    *key = (struct echo_key){packet->flow.local, packet->flow.remote, {}};
    __u32 at = packet->transport + 4;
    if (bpf_skb_load_bytes(skb, at, key->id_sequence_payload, sizeof key->id_sequence_payload))
        bpf_skb_load_bytes(skb, at, key->id_sequence_payload, 4);
}

// Every request is noted, whoever sent it: the reply to one that two users have sent is neither's.
INLINE void note_echo(struct __sk_buff *skb, const struct packet *packet, __u32 holder) {
    struct echo_key key;
    echo_key(skb, packet, &key);
    struct echo fresh = {bpf_ktime_get_ns(), holder, false}, *other = bpf_map_lookup_elem(&echoes, &key);
    if (other && other->holder != holder && !other->answered && fresh.sent < other->sent + ECHO_PATIENCE)
        fresh.holder = NOBODY;
    bpf_map_update_elem(&echoes, &key, &fresh, BPF_ANY);
}

INLINE __u32 asker_of_echo(struct __sk_buff *skb, const struct packet *packet) {
    struct echo_key key;
    echo_key(skb, packet, &key);
    struct echo *echo = bpf_map_lookup_elem(&echoes, &key);
    if (!echo) return NOBODY;
    echo->answered = echo->holder != NOBODY;
    return echo->holder;
}

// The attached socket counts only if the packet looks like its own. A tunnel's outer packet carries the inner socket,
// and the kernel's resets come from a raw one.
INLINE __u32 holder_of_attached_socket(struct __sk_buff *skb, struct packet *packet, bool translated) {
    struct bpf_sock *attached = skb->sk;
    if (!attached) return NOBODY;
    struct bpf_sock *socket = bpf_sk_fullsock(attached);
    if (!socket) socket = bpf_get_listener_sock(attached);
    if (!socket || (socket->family != AF_INET && socket->family != AF_INET6)) return NOBODY;
    if (socket->protocol != packet->flow.protocol) return NOBODY;
    if (packet->has_ports) {
        // A socket that was closed meanwhile has no port.
        __u32 port = socket->src_port;
        if (socket->type != (packet->flow.protocol == TCP ? SOCK_STREAM : SOCK_DGRAM)) return NOBODY;
        if (port && port != packet->flow.local_port && !translated) return NOBODY;
    }
    return holder_of((__u64)plain(socket));
}

GLOBAL __u32 sender(struct __sk_buff *skb) {
    struct packet *packet = current_packet();
    if (!packet || (!packet->has_ports && packet->echo != ECHO_REQUEST)) return NOBODY;
    bool forwarded = skb->ingress_ifindex, translated = is_translated(skb);
    __u32 holder = forwarded ? NOBODY : holder_of_attached_socket(skb, packet, translated);
    if (packet->echo) {
        note_echo(skb, packet, holder);
    } else if (holder != NOBODY || forwarded) {
        note_flow(&packet->flow, holder, translated);
    } else if (packet->flow.protocol == TCP && !packet->has_payload) {
        struct known_flow *known = recall_flow(&packet->flow);
        if (known && is_fresh(known)) return known->holder;
    }
    return holder;
}

// With `remote_port` zero, only a listener can be found.
INLINE __u32 holder_of_bound_socket(struct __sk_buff *skb, struct packet *packet, __u16 remote_port) {
    const struct flow *flow = &packet->flow;
    struct bpf_sock_tuple tuple = {};
    __u32 size = flow->ipv6 ? sizeof tuple.ipv6 : sizeof tuple.ipv4;
    if (flow->ipv6) {
        __builtin_memcpy(tuple.ipv6.saddr, &flow->remote, sizeof flow->remote);
        __builtin_memcpy(tuple.ipv6.daddr, &flow->local, sizeof flow->local);
        tuple.ipv6.sport = NET16(remote_port), tuple.ipv6.dport = NET16(flow->local_port);
    } else {
        tuple.ipv4.saddr = unmapped(&flow->remote), tuple.ipv4.daddr = unmapped(&flow->local);
        tuple.ipv4.sport = NET16(remote_port), tuple.ipv4.dport = NET16(flow->local_port);
    }
    struct bpf_sock *socket = flow->protocol == TCP ? bpf_sk_lookup_tcp(skb, &tuple, size, BPF_F_CURRENT_NETNS, 0)
                                                    : bpf_sk_lookup_udp(skb, &tuple, size, BPF_F_CURRENT_NETNS, 0);
    if (!socket) return NOBODY;
    __u32 holder = holder_of((__u64)plain(socket));
    bpf_sk_release(socket);
    return holder;
}

GLOBAL __u32 receiver(struct __sk_buff *skb) {
    struct packet *packet = current_packet();
    if (!packet || (!packet->has_ports && packet->echo != ECHO_REPLY)) return NOBODY;
    // A wildcard socket would also match what is forwarded or broadcast.
    bool is_to_many = skb->pkt_type == PACKET_BROADCAST || skb->pkt_type == PACKET_MULTICAST;
    if (is_to_many || !is_local(&packet->flow.local, packet->flow.ipv6)) return NOBODY;
    if (packet->echo) return asker_of_echo(skb, packet);

    // NAT has yet to run, so the socket at this port may be a stranger's. The flow's replies showed the real one.
    bool opens = opens_connection(packet), continues = packet->flow.protocol == TCP && !opens;
    struct known_flow *known = recall_flow(&packet->flow);
    if (known && known->translated && (continues || is_fresh(known))) return known->holder;

    __u32 holder = holder_of_bound_socket(skb, packet, packet->flow.remote_port);
    if (opens) {
        // A connection in TIME-WAIT hides the listener.
        if (holder == NOBODY) holder = holder_of_bound_socket(skb, packet, 0);
        // A SYN cookie leaves without a socket.
        note_flow(&packet->flow, holder, false);
    }
    return holder == NOBODY && continues && known && is_fresh(known) ? known->holder : holder;
}

INLINE struct datagram_key datagram_key(const struct packet *packet) {
    return (struct datagram_key){packet->flow.local, packet->flow.remote, packet->fragment_id, packet->inbound,
                                 packet->of_guest};
}

// Every first fragment is noted, whoever's it is, so that an id that comes round again keeps no old owner.
GLOBAL int note_first_fragment(__u32 holder) {
    struct packet *packet = current_packet();
    if (!packet) return 0;
    struct datagram_key key = datagram_key(packet);
    struct datagram datagram = {};
    datagram.seen = bpf_ktime_get_ns(), datagram.holder = holder, datagram.bytes_seen = packet->fragment_bytes;
    datagram.local_port = packet->flow.local_port, datagram.remote_port = packet->flow.remote_port;
    datagram.protocol = packet->flow.protocol, datagram.has_ports = packet->has_ports;
    datagram.uid_plus_one = packet->uid_plus_one, datagram.gid_plus_one = packet->gid_plus_one;
    return bpf_map_update_elem(&datagrams, &key, &datagram, BPF_ANY);
}

// Gives a later fragment the ports of the first, and returns its owner.
GLOBAL __u32 recall_first_fragment(void) {
    struct packet *packet = current_packet();
    if (!packet) return NOBODY;
    struct datagram_key key = datagram_key(packet);
    struct datagram *datagram = bpf_map_lookup_elem(&datagrams, &key);
    __u64 now = bpf_ktime_get_ns();
    if (!datagram || now > datagram->seen + DATAGRAM_LIFE) return NOBODY;
    __u32 holder = datagram->holder;
    packet->flow.local_port = datagram->local_port, packet->flow.remote_port = datagram->remote_port;
    packet->flow.protocol = datagram->protocol, packet->has_ports = datagram->has_ports;
    packet->uid_plus_one = datagram->uid_plus_one, packet->gid_plus_one = datagram->gid_plus_one;
    datagram->seen = now;
    datagram->bytes_seen += packet->fragment_bytes;
    if (!packet->more_fragments) datagram->bytes_in_all = packet->fragment_start + packet->fragment_bytes;
    if (datagram->bytes_seen == datagram->bytes_in_all) bpf_map_delete_elem(&datagrams, &key);
    return holder;
}
