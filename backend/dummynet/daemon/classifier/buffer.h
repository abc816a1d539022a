// Looks at what the kernel keeps with a packet besides its bytes, which a copy would lose.
// `docs/architecture.md` goes through `struct sk_buff` field by field.
#pragma once

#include "give_back.h"
#include "owner.h"

// fq drops what is due later than this, by default.
#define HORIZON (10 * SECOND)

struct buffer {
    // The kernel's `sk_buff` as far as `data`. One read of it all costs what two of single fields do.
    __u64 copy[64];
    // Those of a record's that say how to give it back.
    __u32 flags;
    __u32 hold_us;
    bool is_own_tunnels;
    // The original is to be sent into the private device, whose qdisc and driver act on its socket as the real ones
    // would have: fq tells TCP to pace, and the driver gives the timestamp. The daemon then throws it away.
    bool needs_sink;
};
PER_CPU(buffer)

INLINE __u32 traits_of(__u32 ifindex) {
    struct kinds *in_use = entry(&kinds, 0);
    __u32 *traits = in_use && in_use->devices ? entry(&devices, ifindex) : NULL;
    return traits ? *traits : 0;
}

INLINE __u32 network_offset(struct __sk_buff *skb) {
    struct sk_buff *kernels = plain(skb);
    return READ(kernels->head) + READ(kernels->network_header) - READ(kernels->data);
}

INLINE bool has_ipsec_state(const struct sk_buff *copy) {
    if (!FIELD(copy->active_extensions, FIELD_EXISTS) || !VARIANT(enum skb_ext_id, SKB_EXT_SEC_PATH, VARIANT_EXISTS))
        return false;
    return copy->active_extensions >> VARIANT(enum skb_ext_id, SKB_EXT_SEC_PATH, VARIANT_VALUE) & 1;
}

// Whether its route, and not the device, says where the tunnel leads.
INLINE bool has_tunnel_key(const struct sk_buff *copy) {
    enum { DST_METADATA = 0x80, ENCAP_IP = 2, ENCAP_IP6 = 4 };
    struct dst_entry *route = (void *)(copy->_skb_refdst & ~1UL);
    if (!route) return false;
    struct lwtunnel_state *tunnel = READ(route->lwtstate);
    __u16 type = tunnel ? READ(tunnel->type) : 0;
    return READ(route->flags) & DST_METADATA || type == ENCAP_IP || type == ENCAP_IP6;
}

INLINE enum cause examine_timestamps(struct buffer *buffer, const struct sk_buff *copy, bool can_sink) {
    enum { BY_HARDWARE = 1 << 0, BY_SOFTWARE = 1 << 1, WIFI_STATUS = 1 << 4 };
    struct skb_shared_info *shared = (void *)(copy->head + copy->end);
    __u8 wanted = READ(shared->tx_flags);
    if (wanted & (BY_HARDWARE | WIFI_STATUS) || (wanted & BY_SOFTWARE && !can_sink)) return TIMESTAMPING;
    buffer->needs_sink |= !!(wanted & BY_SOFTWARE);
    return NO_CAUSE;
}

// The link is beyond the node's own qdisc, so it gets the packet when fq would have let it go.
INLINE enum cause examine_pacing(struct buffer *buffer, const struct sk_buff *copy, struct bpf_sock *socket,
                                 __u32 traits, __u64 now) {
    enum { NOT_PACED = 0 };
    __u64 departure = copy->tstamp;
    // etf's times are on another clock, which is decades ahead.
    if (departure > now + HORIZON) return DEPARTURE_TIME;
    if (!(traits & PACES)) return NO_CAUSE;
    if (departure > now) buffer->hold_us = (departure - now) / MICROSECOND;
    struct sock *sock = plain(socket);
    if (socket->protocol == TCP) {
        buffer->needs_sink |= READ(sock->sk_pacing_status) == NOT_PACED;
        return NO_CAUSE;
    }
    // Only TCP turns its rate into times of departure. fq paces the others by their socket.
    return !departure && READ(sock->sk_max_pacing_rate) != ~0UL ? DEPARTURE_TIME : NO_CAUSE;
}

INLINE __u32 flags_to_restore(struct __sk_buff *skb, const struct packet *packet, const struct sk_buff *copy) {
    enum { CHECKSUM_UNNECESSARY = 1, CHECKSUM_PARTIAL = 3 };
    __u64 checksum = BITS(copy, ip_summed);
    bool is_own_fragment = is_fragment(packet) && !skb->ingress_ifindex;
    return (checksum == CHECKSUM_PARTIAL) * UNFINISHED_CHECKSUM | (checksum == CHECKSUM_UNNECESSARY) * VERIFIED |
           (skb->pkt_type == PACKET_HOST) * FOR_HOST | (BITS(copy, ignore_df) || is_own_fragment) * MAY_FRAGMENT;
}

// Fills in the current buffer for the current packet. Returns why a copy of that would not do, if it would not.
GLOBAL __u32 examine_buffer(struct __sk_buff *skb, __u64 now) {
    const struct packet *packet = current_packet();
    struct buffer *buffer = current_buffer();
    if (!packet || !buffer) return NO_CAUSE;
    const struct sk_buff *copy = (void *)buffer->copy;
    bpf_probe_read_kernel(buffer->copy, FIELD(copy->data, FIELD_OFFSET) + sizeof(void *), plain(skb));
    buffer->flags = flags_to_restore(skb, packet, copy);
    buffer->hold_us = 0;
    buffer->needs_sink = false;
    bool is_tunnelled = BITS(copy, encapsulation);
    buffer->is_own_tunnels = is_tunnelled && !skb->ingress_ifindex;

    if (has_ipsec_state(copy)) return IPSEC;
    // The device is to encrypt it, and would send a copy as it is.
    if (BITS(copy, decrypted)) return TLS_OFFLOAD;
    // We can finish the checksums and cut the segments of plain TCP and UDP alone. A switch chip may have forwarded it.
    bool is_offloaded = buffer->flags & UNFINISHED_CHECKSUM || skb->gso_size;
    if ((is_offloaded && (is_tunnelled || !packet->has_ports)) || BITS(copy, offload_fwd_mark)) return OFFLOAD;

    __u32 traits = traits_of(skb->ifindex);
    bool has_arrived = packet->inbound != packet->of_guest && skb->ifindex != LOOPBACK;
    if (traits & TUNNEL && has_tunnel_key(copy)) return ROUTE;
    // A bridge has shown it to netfilter already.
    if (has_arrived) return copy->_nfct && translation(skb) & DESTINATION_NAT ? NAT : NO_CAUSE;
    if (traits & NEEDS_ROUTE) return ROUTE;

    struct bpf_sock *socket = attached_socket(skb);
    if (!socket) return NO_CAUSE;
    enum cause cause = examine_timestamps(buffer, copy, packet->network == ETHERNET_BYTES);
    return cause || !(traits & (PACES | LAUNCHES)) ? cause : examine_pacing(buffer, copy, socket, traits, now);
}
