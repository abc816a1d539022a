// Finds who holds a packet's local socket. When in doubt, the packet has no owner.
#pragma once

#include "leases.h"
#include "nat.h"

// Owners of flows whose socket a packet does not lead to: it is closing, not yet made, or hidden by NAT.
enum path { DIRECT, TRANSLATED, UNTRIED };
struct known_flow {
    struct lease lease;
    __u32 path;
};
// A flow is noted once a second while it has packets. An idle one is noted again by its socket's next packet.
#define FLOW_NEED (2 * SECOND)
// Longer than TIME-WAIT, and as long as connection tracking remembers UDP.
#define FLOW_GRACE (120 * SECOND)
SHARED_TABLE(flows, FLOWS, 1 << 16, FLOW_GRACE, struct flow, struct known_flow)

// Users can choose the same id and sequence, so the payload's start, where ping puts its clock, is part of the key.
struct echo_key {
    struct address local, remote;
    __u8 id_sequence_payload[24];
};
struct echo {
    struct lease lease;
};
#define ECHO_NEED (60 * SECOND)
// For this long, a request without an answer makes the same one of another user's ambiguous.
#define ECHO_PATIENCE (10 * SECOND)
// The request may have been duplicated, so an answer may have another behind it.
#define ECHO_GRACE (2 * SECOND)
SHARED_TABLE(echoes, ECHOES, 1 << 15, ECHO_GRACE, struct echo_key, struct echo)

// What a datagram's first fragment showed.
struct datagram_key {
    struct address local, remote;
    __u32 id;
    __u16 inbound, of_guest;
};
struct datagram {
    struct lease lease;
    __u32 bytes_seen, bytes_in_all, uid_plus_one, gid_plus_one;
    __u16 local_port, remote_port, protocol, has_ports;
    // Until the first fragment comes, the others are only counted.
    __u32 early_fragments;
};
#define DATAGRAM_NEED (5 * SECOND)
SHARED_TABLE(datagrams, DATAGRAMS, 1 << 13, 0, struct datagram_key, struct datagram)

enum end { LOCAL_END, REMOTE_END };

// Whether that end of the current packet has an address of this node's.
GLOBAL int is_local(__u32 end) {
    struct packet *packet = current_packet();
    if (!packet) return false;
    const struct address *address = end == LOCAL_END ? &packet->flow.local : &packet->flow.remote;
    if (!packet->flow.ipv6 && NET32(unmapped(address)) >> 24 == 127) return NET32(unmapped(address)) != 0x7fffffff;
    if (bpf_map_lookup_elem(&local_addresses, address)) return true;
    struct kinds *in_use = entry(&kinds, 0);
    if (!in_use || !in_use->local_routes) return false;
    struct prefix whole = {128, *address};
    return bpf_map_lookup_elem(&local_routes, &whole) != NULL;
}

// Only NAT puts UDP among the flows, so a node without it is spared a look-up for each datagram.
MAP(has_noted_udp, ARRAY, 1, 0, __u32, __u32);

INLINE struct known_flow *recall_flow(const struct flow *flow) {
    const __u32 *has_udp = entry(&has_noted_udp, 0);
    return flow->protocol == TCP || (has_udp && *has_udp) ? bpf_map_lookup_elem(&flows, flow) : NULL;
}

INLINE bool is_fresh(const struct lease *lease) { return bpf_ktime_get_ns() < lease->needed_until + FLOW_GRACE; }

GLOBAL int note_flow(struct __sk_buff *skb, __u32 holder, __u32 path) {
    struct packet *packet = current_packet();
    if (!packet) return 0;
    const struct flow *flow = &packet->flow;
    struct known_flow *known = recall_flow(flow);
    // A UDP socket is always there to be found, so its flow is worth noting only to spare it a trial.
    if (path != TRANSLATED && (sliver_of(holder) == ADMIN || (flow->protocol != TCP && !has_nat(skb)))) {
        if (known) bpf_map_delete_elem(&flows, flow);
        return 0;
    }
    struct known_flow fresh = {{.needed_until = bpf_ktime_get_ns() + FLOW_NEED, .holder = holder}, path};
    __u32 *has_udp = entry(&has_noted_udp, 0);
    if (flow->protocol != TCP && has_udp && !*has_udp) *has_udp = true;
    bool is_as_known = known && known->lease.holder == holder && known->path == path;
    if (!is_as_known || fresh.lease.needed_until > known->lease.needed_until + SECOND)
        keep_in_flows(packet, flow, &fresh, FOR_INBOUND | FOR_OUTBOUND);
    return 0;
}

INLINE void echo_key(struct __sk_buff *skb, const struct packet *packet, struct echo_key *key) {
    *key = (struct echo_key){packet->flow.local, packet->flow.remote, {}};
    __u32 at = packet->transport + 4;
    if (bpf_skb_load_bytes(skb, at, key->id_sequence_payload, sizeof key->id_sequence_payload))
        bpf_skb_load_bytes(skb, at, key->id_sequence_payload, 4);
}

// Every request is noted, whoever sent it: the reply to one that two users have sent is neither's.
GLOBAL int note_echo(struct __sk_buff *skb, __u32 holder) {
    struct packet *packet = current_packet();
    if (!packet) return 0;
    struct echo_key key;
    echo_key(skb, packet, &key);
    struct echo fresh = {{.needed_until = bpf_ktime_get_ns() + ECHO_NEED, .holder = holder}};
    const struct lease *other = bpf_map_lookup_elem(&echoes, &key);
    if (other && other->holder != holder && fresh.lease.needed_until < other->needed_until + ECHO_PATIENCE)
        fresh.lease.holder = NOBODY;
    keep_in_echoes(packet, &key, &fresh, FOR_INBOUND);
    return 0;
}

GLOBAL __u32 asker_of_echo(struct __sk_buff *skb) {
    struct packet *packet = current_packet();
    if (!packet) return NOBODY;
    struct echo_key key;
    echo_key(skb, packet, &key);
    struct lease *echo = bpf_map_lookup_elem(&echoes, &key);
    if (!echo) return NOBODY;
    if (echo->holder != NOBODY) echo->needed_until = bpf_ktime_get_ns();
    return echo->holder;
}

// The IP socket that has sent the packet. For a handshake's answer, that is the listener.
INLINE struct bpf_sock *attached_socket(struct __sk_buff *skb) {
    struct bpf_sock *attached = skb->sk;
    if (!attached) return NULL;
    struct bpf_sock *socket = bpf_sk_fullsock(attached);
    if (!socket) socket = bpf_get_listener_sock(attached);
    return socket && (socket->family == AF_INET || socket->family == AF_INET6) ? socket : NULL;
}

// The attached socket counts only if the packet looks like its own. A tunnel's outer packet carries the inner socket,
// and the kernel's resets come from a raw one.
INLINE __u32 holder_of_attached_socket(struct __sk_buff *skb, struct packet *packet, bool translated) {
    struct bpf_sock *socket = attached_socket(skb);
    if (!socket || socket->protocol != packet->flow.protocol) return NOBODY;
    if (packet->has_ports) {
        // A socket that was closed meanwhile has no port.
        __u32 port = socket->src_port;
        if (socket->type != (packet->flow.protocol == TCP ? SOCK_STREAM : SOCK_DGRAM)) return NOBODY;
        if (port && port != packet->flow.local_port && !translated) return NOBODY;
    }
    return holder_of((__u64)plain(socket), FROM_ANYWHERE);
}

GLOBAL __u32 sender(struct __sk_buff *skb, __u32 translated) {
    struct packet *packet = current_packet();
    if (!packet || (!packet->has_ports && packet->echo != ECHO_REQUEST)) return NOBODY;
    bool forwarded = skb->ingress_ifindex;
    __u32 holder = forwarded ? NOBODY : holder_of_attached_socket(skb, packet, translated);
    if (packet->echo) {
        note_echo(skb, holder);
    } else if (holder != NOBODY || forwarded) {
        note_flow(skb, holder, translated ? TRANSLATED : DIRECT);
    } else if (packet->flow.protocol == TCP && !packet->has_payload) {
        struct known_flow *known = recall_flow(&packet->flow);
        if (known && is_fresh(&known->lease) && !(translated && known->path == UNTRIED)) return known->lease.holder;
    }
    return holder;
}

// The caller releases it.
INLINE struct bpf_sock *find_socket(struct __sk_buff *skb, const struct flow *flow, struct bpf_sock_tuple *tuple) {
    __u32 size = flow->ipv6 ? sizeof tuple->ipv6 : sizeof tuple->ipv4;
    return flow->protocol == TCP ? bpf_sk_lookup_tcp(skb, tuple, size, BPF_F_CURRENT_NETNS, 0)
                                 : bpf_sk_lookup_udp(skb, tuple, size, BPF_F_CURRENT_NETNS, 0);
}

// The socket that an inbound packet of this flow will reach. With `remote_port` zero, only a listener can be found.
INLINE struct bpf_sock *bound_socket(struct __sk_buff *skb, const struct flow *flow, __u16 remote_port) {
    struct bpf_sock_tuple tuple = {};
    if (flow->ipv6) {
        __builtin_memcpy(tuple.ipv6.saddr, &flow->remote, sizeof flow->remote);
        __builtin_memcpy(tuple.ipv6.daddr, &flow->local, sizeof flow->local);
        tuple.ipv6.sport = NET16(remote_port), tuple.ipv6.dport = NET16(flow->local_port);
    } else {
        tuple.ipv4.saddr = unmapped(&flow->remote), tuple.ipv4.daddr = unmapped(&flow->local);
        tuple.ipv4.sport = NET16(remote_port), tuple.ipv4.dport = NET16(flow->local_port);
    }
    return find_socket(skb, flow, &tuple);
}

GLOBAL __u32 holder_of_bound_socket(struct __sk_buff *skb, __u32 remote_port) {
    struct packet *packet = current_packet();
    struct bpf_sock *socket = packet ? bound_socket(skb, &packet->flow, remote_port) : NULL;
    if (!socket) return NOBODY;
    __u32 holder = holder_of((__u64)plain(socket), LOOKED_UP);
    bpf_sk_release(socket);
    return holder;
}

INLINE bool came_to_many(struct __sk_buff *skb) {
    __u32 type = skb->pkt_type;
    return type == PACKET_BROADCAST || type == PACKET_MULTICAST;
}

GLOBAL __u32 receiver(struct __sk_buff *skb) {
    struct packet *packet = current_packet();
    if (!packet || (!packet->has_ports && packet->echo != ECHO_REPLY)) return NOBODY;
    // A wildcard socket would also match what is forwarded or broadcast.
    if (came_to_many(skb) || !is_local(LOCAL_END)) return NOBODY;
    if (packet->echo) return asker_of_echo(skb);

    // NAT has yet to run, so the socket at this port may be a stranger's. The flow's replies showed the real one.
    bool opens = opens_connection(packet), continues = packet->flow.protocol == TCP && !opens;
    struct known_flow *known = recall_flow(&packet->flow);
    bool is_known = known && known->path != UNTRIED && (continues || is_fresh(&known->lease));
    if (is_known && known->path == TRANSLATED) return known->lease.holder;

    __u32 holder = holder_of_bound_socket(skb, packet->flow.remote_port);
    // On loopback, NAT has run.
    packet->is_untried = !is_known && skb->ifindex != LOOPBACK;
    if (opens) {
        // A connection in TIME-WAIT hides the listener.
        if (holder == NOBODY) holder = holder_of_bound_socket(skb, 0);
        // A SYN cookie leaves without a socket.
        note_flow(skb, holder, packet->is_untried && has_nat(skb) ? UNTRIED : DIRECT);
    }
    return holder == NOBODY && continues && known && is_fresh(&known->lease) ? known->lease.holder : holder;
}

INLINE struct datagram_key datagram_key(const struct packet *packet) {
    return (struct datagram_key){packet->flow.local, packet->flow.remote, packet->fragment_id, packet->inbound,
                                 packet->of_guest};
}

// Writes the entry of the current packet's datagram, as its first fragment shows it or, for a later one, as unknown.
// Every first fragment is noted, whoever's it is, so that an id that comes round again keeps no old owner.
GLOBAL int note_datagram(__u32 holder) {
    struct packet *packet = current_packet();
    if (!packet) return 0;
    struct datagram_key key = datagram_key(packet);
    struct datagram datagram = {};
    __u64 now = bpf_ktime_get_ns();
    datagram.lease.needed_until = now + DATAGRAM_NEED, datagram.lease.holder = holder;
    datagram.local_port = packet->flow.local_port, datagram.remote_port = packet->flow.remote_port;
    datagram.protocol = packet->flow.protocol, datagram.has_ports = packet->has_ports;
    datagram.uid_plus_one = packet->uid_plus_one, datagram.gid_plus_one = packet->gid_plus_one;
    datagram.bytes_seen = packet->fragment_bytes;
    struct datagram *earlier = bpf_map_lookup_elem(&datagrams, &key);
    if (packet->fragment_start) {
        datagram.early_fragments = 1;
        if (!packet->more_fragments) datagram.bytes_in_all = packet->fragment_start + packet->fragment_bytes;
    } else if (earlier && earlier->early_fragments && now < earlier->lease.needed_until) {
        packet->early_fragments = earlier->early_fragments;
        datagram.bytes_seen += earlier->bytes_seen;
        datagram.bytes_in_all = earlier->bytes_in_all;
    }
    keep_in_datagrams(packet, &key, &datagram, packet->inbound ? FOR_INBOUND : FOR_OUTBOUND);
    return 0;
}

// Gives a later fragment the ports of the first. Returns its owner, or UNKNOWN_DATAGRAM.
#define UNKNOWN_DATAGRAM (NOBODY - 1)
GLOBAL __u32 recall_first_fragment(void) {
    struct packet *packet = current_packet();
    if (!packet) return NOBODY;
    struct datagram_key key = datagram_key(packet);
    struct datagram *datagram = bpf_map_lookup_elem(&datagrams, &key);
    __u64 now = bpf_ktime_get_ns();
    if (!datagram || now > datagram->lease.needed_until) return UNKNOWN_DATAGRAM;
    if (datagram->early_fragments) datagram->early_fragments++;
    __u32 holder = datagram->lease.holder;
    packet->flow.local_port = datagram->local_port, packet->flow.remote_port = datagram->remote_port;
    packet->flow.protocol = datagram->protocol, packet->has_ports = datagram->has_ports;
    packet->uid_plus_one = datagram->uid_plus_one, packet->gid_plus_one = datagram->gid_plus_one;
    datagram->lease.needed_until = now + DATAGRAM_NEED;
    datagram->bytes_seen += packet->fragment_bytes;
    if (!packet->more_fragments) datagram->bytes_in_all = packet->fragment_start + packet->fragment_bytes;
    if (datagram->bytes_seen == datagram->bytes_in_all) bpf_map_delete_elem(&datagrams, &key);
    return holder;
}
