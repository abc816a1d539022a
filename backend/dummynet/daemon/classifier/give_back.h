// Sends on what the daemon gives back, with a tag by which the other programs know it.
#pragma once

#include "shared.h"

// In `tc_index`, which survives segmentation and stacked devices. The opposite hook clears it.
enum { EMULATED_OUT = 0x6f00, EMULATED_IN = 0x6900, FROM_GUEST = 0x6600, TO_GUEST = 0x7400, TO_SINK = 0x7300 };
// The low byte has these. The last is cleared as the packet first passes a hook, so what then meets another hook
// with the same tag came out of a tunnel.
enum { TAG_KIND = 0xff00, TAG_SLIVER_DONE = 1, TAG_MAY_FRAGMENT = 2, TAG_FOR_HOST = 4, TAG_JUST_BACK = 8 };

INLINE bool is_injected(struct __sk_buff *skb) {
    __u64 cookie = bpf_get_socket_cookie(skb);
    bool is_ours = false;
    for (int injector = 0; injector < INJECTORS; injector++)
        is_ours |= cookie == injector_cookies[injector];
    return is_ours;
}

// For a hook that most packets pass, which are spared the asking for a cookie.
INLINE bool turns_out_injected(struct __sk_buff *skb) {
    enum { AF_PACKET = 17 };
    struct bpf_sock *socket = skb->sk;
    return socket && socket->family == AF_PACKET && is_injected(skb);
}

INLINE __u32 tag_for(__u32 flags, bool at_ingress) {
    if (flags & FRESH) return 0;
    __u32 kind = flags & OF_GUEST ? (at_ingress ? FROM_GUEST : TO_GUEST) : (at_ingress ? EMULATED_IN : EMULATED_OUT);
    return kind | TAG_JUST_BACK | (flags & SLIVER_DONE ? TAG_SLIVER_DONE : 0) |
           (flags & MAY_FRAGMENT ? TAG_MAY_FRAGMENT : 0) | (flags & FOR_HOST ? TAG_FOR_HOST : 0);
}

INLINE int give_back(struct __sk_buff *skb) {
    struct origin *origin = entry(&origins, skb->mark);
    if (!origin) return TC_ACT_SHOT;
    __u32 ifindex = origin->ifindex, flags = origin->flags;
    skb->mark = origin->mark, skb->priority = origin->priority;
    bool at_ingress = !(flags & INBOUND) == !!(flags & OF_GUEST);
    skb->tc_index = tag_for(flags, at_ingress);
    if (flags & HAS_VLAN) bpf_skb_vlan_push(skb, origin->vlan_protocol, origin->vlan_tag);
    if (ifindex != LOOPBACK) return bpf_redirect(ifindex, at_ingress ? BPF_F_INGRESS : 0);
    // IPv4 that reaches loopback without a route is dropped as martian. This redirect looks one up.
    return flags & IPV6 ? bpf_redirect(ifindex, 0) : bpf_redirect_neigh(ifindex, NULL, 0, 0);
}

// For a packet that is tagged `EMULATED_IN`. True if it has had all its turns.
INLINE bool welcome_back(struct __sk_buff *skb, __u32 tag) {
    if (!(tag & TAG_JUST_BACK)) return tag & TAG_SLIVER_DONE;
    skb->tc_index = tag & ~TAG_JUST_BACK;
    // A bridge or a bond takes frames for the address of any of its ports, which the redirect does not know.
    if (tag & TAG_FOR_HOST && skb->pkt_type == PACKET_OTHERHOST) bpf_skb_change_type(skb, PACKET_HOST);
    return true;
}
