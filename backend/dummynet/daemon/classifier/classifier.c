// The programs on each device. They take the packets that a selector matches, and give back those that the daemon
// sends.
#include "owner.h"
#include "take.h"

// In `tc_index`, which survives segmentation and stacked devices. The opposite hook clears it.
enum { EMULATED_OUT = 0x6f00, EMULATED_IN = 0x6900 };

INLINE bool wants(const struct packet *packet, struct choice *choice, __u32 owner) {
    choice->owner = owner;
    if (choose(&packet->flow, packet->has_ports, packet->inbound, choice)) return true;
    // A SYN's MSS sets the size of the packets that come the other way, so the daemon must see it even so.
    if (!(packet->tcp_flags & SYN) || !choose(&packet->flow, true, !packet->inbound, choice)) return false;
    choice->verdict = ASK, choice->slack_us = 0;
    return true;
}

GLOBAL int classify(struct __sk_buff *skb, struct packet *packet) {
    if (!packet) return LEFT;
    __u32 uid = packet->fragment_start ? recall_first_fragment(packet) : NOBODY;
    bool possible = could_match(packet);
    if (!packet->fragment_start) {
        if (possible) uid = packet->inbound ? receiver(skb, packet) : sender(skb, packet);
        if (packet->more_fragments) note_first_fragment(packet, uid);
    }
    if (!possible) return LEFT;

    __u32 *found = bpf_map_lookup_elem(&sliver_of_uid, &uid), sliver = found ? *found : ADMIN;
    struct choice choice = {};
    if ((sliver == ADMIN || !wants(packet, &choice, sliver)) && !wants(packet, &choice, ADMIN)) return LEFT;
    return take(skb, packet, &choice, sliver);
}

// Redirecting to no device frees the packet and tells the sender that it went out.
INLINE int action(int outcome) { return outcome == TAKEN ? bpf_redirect(0, 0) : TC_ACT_UNSPEC; }

INLINE int on_device(struct __sk_buff *skb, __u32 network, bool inbound) {
    __u32 tag = skb->tc_index;
    if (tag == (inbound ? EMULATED_IN : EMULATED_OUT)) return TC_ACT_UNSPEC;
    if (tag == (inbound ? EMULATED_OUT : EMULATED_IN)) skb->tc_index = 0;
    // A VLAN's packets are met again on its own device.
    if (inbound && (skb->pkt_type != PACKET_HOST || (skb->vlan_present && skb->vlan_tci & VLAN_ID)))
        return TC_ACT_UNSPEC;
    struct packet packet = {};
    if (!parse(skb, &packet, network)) return TC_ACT_UNSPEC;
    if (inbound) turn_inbound(&packet);
    return action(classify(skb, &packet));
}

SEC("classifier") int dummynet_in(struct __sk_buff *skb) { return on_device(skb, ETHERNET_BYTES, true); }

SEC("classifier") int dummynet_out(struct __sk_buff *skb) { return on_device(skb, ETHERNET_BYTES, false); }

SEC("classifier") int dummynet_ip_in(struct __sk_buff *skb) { return on_device(skb, 0, true); }

SEC("classifier") int dummynet_ip_out(struct __sk_buff *skb) { return on_device(skb, 0, false); }

INLINE int give_back(struct __sk_buff *skb) {
    struct origin *origin = entry(&origins, skb->mark);
    if (!origin) return TC_ACT_SHOT;
    __u32 ifindex = origin->ifindex, flags = origin->flags;
    skb->mark = origin->mark, skb->priority = origin->priority;
    skb->tc_index = flags & INBOUND ? EMULATED_IN : EMULATED_OUT;
    if (flags & HAS_VLAN) bpf_skb_vlan_push(skb, origin->vlan_protocol, origin->vlan_tag);
    if (ifindex != LOOPBACK) return bpf_redirect(ifindex, flags & INBOUND ? BPF_F_INGRESS : 0);
    // IPv4 that reaches loopback without a route is dropped as martian. This redirect looks one up.
    return flags & IPV6 ? bpf_redirect(ifindex, 0) : bpf_redirect_neigh(ifindex, NULL, 0, 0);
}

// On the engine's private device.
SEC("classifier") int dummynet_back(struct __sk_buff *skb) {
    return bpf_get_socket_cookie(skb) == injector_cookie ? give_back(skb) : TC_ACT_SHOT;
}

// What is given back has lost its NAT state and its IPv6 scope, and is routed as unicast.
INLINE bool survives_loopback(struct __sk_buff *skb, const struct flow *flow) {
    bool link_local = flow->ipv6 && NET64(flow->remote.high) >> 54 == 0xfe80 >> 6;
    return !link_local && is_local(flow->remote, flow->ipv6) && !is_translated(skb);
}

// Loopback's egress stands for both directions: first the sender's, then the receiver's.
SEC("classifier") int dummynet_lo(struct __sk_buff *skb) {
    __u32 tag = skb->tc_index;
    if (tag == EMULATED_IN) return TC_ACT_UNSPEC;
    // The few datagrams that are too long for the private device are sent here.
    if (tag != EMULATED_OUT && skb->len > ETHERNET_BYTES + PRIVATE_MTU && bpf_get_socket_cookie(skb) == injector_cookie)
        return give_back(skb);

    struct packet packet = {};
    if (!parse(skb, &packet, ETHERNET_BYTES)) return TC_ACT_UNSPEC;
    struct packet received = packet;
    turn_inbound(&received);
    if (!is_fragment(&packet) && !could_match(&packet) && !could_match(&received)) return TC_ACT_UNSPEC;
    if (!survives_loopback(skb, &packet.flow)) return TC_ACT_UNSPEC;
    if (tag != EMULATED_OUT && classify(skb, &packet) == TAKEN) return action(TAKEN);
    return action(classify(skb, &received));
}

// The kernel keeps some helpers for programs under a licence that agrees with its own.
char LICENSE[] SEC("license") = "Dual BSD/GPL";
