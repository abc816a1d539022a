// Counts packets that cannot be emulated for a sliver without touching what is not its own.
#pragma once

#include "misses.h"
#include "owner.h"

INLINE bool may_be_ipsec(const struct packet *packet) {
    const struct flow *flow = &packet->flow;
    if (flow->protocol == UDP) return flow->local_port == ESP_IN_UDP_PORT || flow->remote_port == ESP_IN_UDP_PORT;
    return flow->protocol == ESP || flow->protocol == AH || flow->protocol == IPCOMP;
}

// Gives the current packet the flow of its socket. True if it goes to that socket's peer, or that is unknown.
INLINE bool adopt_flow_of(struct bpf_sock *socket, struct packet *packet) {
    struct sock *sock = plain(socket);
    struct address peer = mapped(READ(sock->__sk_common.skc_daddr));
    if (socket->family == AF_INET6 && FIELD(sock->__sk_common.skc_v6_daddr, FIELD_EXISTS))
        bpf_probe_read_kernel(&peer, sizeof peer, &sock->__sk_common.skc_v6_daddr);
    struct flow *flow = &packet->flow;
    bool is_to_peer = peer.high == flow->remote.high && peer.low == flow->remote.low;
    packet->remote_is_unknown = !peer.high && (!peer.low || peer.low == mapped(0).low);
    packet->has_ports = socket->protocol == TCP || socket->protocol == UDP;
    flow->protocol = socket->protocol;
    flow->remote = peer;
    flow->ipv6 = peer.high || (__u32)peer.low != NET32(0xffff);
    flow->local_port = socket->src_port;
    flow->remote_port = NET16(READ(sock->__sk_common.skc_dport));
    return is_to_peer || packet->remote_is_unknown;
}

// The kernel encrypts before this hook, so only the socket shows what the packet was. It spoils the current packet.
GLOBAL int count_encrypted(struct __sk_buff *skb) {
    struct packet *packet = current_packet();
    struct choice *choice = current_choice();
    struct bpf_sock *socket = attached_socket(skb);
    if (!packet || !choice || !socket) return 0;
    // A program's own datagram to that port.
    if (socket->protocol == packet->flow.protocol && socket->src_port == packet->flow.local_port) return 0;
    __u32 holder = holder_of((__u64)plain(socket), FROM_ANYWHERE);
    // In transport mode the answers never pass a hook in the clear, so this is all that an IN link will hear of them.
    bool may_be_transport_mode = adopt_flow_of(socket, packet);
    if (holder_wants(choice, holder, false) || (may_be_transport_mode && holder_wants(choice, holder, true)))
        count_miss(IPSEC, segments_of(skb));
    return 0;
}

// For an outbound packet whose source NAT has rewritten. Until its first reply shows whose such a flow is, the inbound
// packets go past, so there has been one at least.
GLOBAL int count_hidden_opening(struct __sk_buff *skb) {
    struct packet *packet = current_packet();
    struct choice *choice = current_choice();
    if (!packet || !choice || !packet->has_ports || skb->ifindex == LOOPBACK || !is_tracked_reply(skb)) return 0;
    struct known_flow *known = recall_flow(&packet->flow);
    if (known && known->path == TRANSLATED) return 0;
    __u32 holder = holder_of_attached_socket(skb, packet, true);
    if (holder != holder_of_bound_socket(skb, 0) && holder_wants(choice, holder, true)) count_miss(NAT, 1);
    return 0;
}

// The first socket that the current packet, an inbound datagram, may reach.
GLOBAL __u64 first_listener(struct __sk_buff *skb) {
    struct packet *packet = current_packet();
    if (!packet || packet->flow.protocol != UDP || !packet->has_ports) return 0;
    struct bpf_sock *socket = bound_socket(skb, &packet->flow, packet->flow.remote_port);
    if (!socket) return 0;
    __u64 address = (__u64)plain(socket);
    bpf_sk_release(socket);
    return address;
}

// One packet reaches all the sockets at its port, whoever's they are. They follow each other in the kernel's hash
// chain.
GLOBAL int count_listeners(struct __sk_buff *skb) {
    enum { MOST_LOOKED_AT = 32 };
    struct packet *packet = current_packet();
    struct choice *choice = current_choice();
    if (!packet || !choice) return 0;
    struct sock *sock = (void *)first_listener(skb);
    __u32 last_holder = NOBODY;
    for (int looked = 0; looked < MOST_LOOKED_AT && sock; looked++) {
        bool is_at_port = READ(sock->__sk_common.skc_num) == packet->flow.local_port;
        __u32 holder = is_at_port ? holder_of((__u64)sock, FROM_ANYWHERE) : NOBODY;
        if (holder != last_holder && holder_wants(choice, holder, true)) count_miss(MULTICAST, segments_of(skb));
        last_holder = holder;
        char *next = (char *)READ(sock->__sk_common.skc_node.next);
        sock = next ? (void *)(next - FIELD(sock->__sk_common.skc_node, FIELD_OFFSET)) : NULL;
    }
    return 0;
}

// The kernel gives this node's own listeners a copy of what is sent to many, which goes round the sender's link.
INLINE void count_looped_copy(struct __sk_buff *skb, struct packet *packet) {
    enum { GROUP_BIT = 1 };
    if (packet->flow.protocol != UDP || packet->of_guest || skb->ifindex == LOOPBACK) return;
    __u8 mac = 0;
    if (packet->network) bpf_skb_load_bytes(skb, 0, &mac, 1);
    if (!(mac & GROUP_BIT) && !is_multicast(&packet->flow.remote, packet->flow.ipv6)) return;
    turn();
    bool is_heard = first_listener(skb);
    turn();
    if (is_heard) count_miss(MULTICAST, segments_of(skb));
}
