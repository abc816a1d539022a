// The programs on each device. They take the packets that a selector matches, and give back those that the daemon
// sends.
#include "owner.h"
#include "wire.h"

INLINE bool wants(const struct packet *packet, struct choice *choice, __u32 owner) {
    choice->owner = owner;
    if (choose(packet->inbound)) return true;
    // A SYN's MSS sets the size of the packets that come the other way, so the daemon must see it even so.
    if (!(packet->tcp_flags & SYN) || !choose(!packet->inbound)) return false;
    choice->verdict = ASK, choice->slack_us = 0;
    return true;
}

// Where NAT sends on what was addressed to this node, that shows only on the way out.
INLINE bool is_transit(struct __sk_buff *skb, const struct packet *packet) {
    struct kinds *in_use = entry(&kinds, 0);
    if (!in_use || !in_use->transit) return false;
    if (packet->inbound) return !is_local(&packet->flow.local, packet->flow.ipv6);
    return skb->ingress_ifindex && translation(skb) & DESTINATION_NAT;
}

// Decides on the current packet. `guest` is the sliver behind this interface, for a packet that is seen from there.
GLOBAL int classify(struct __sk_buff *skb, __u32 guest) {
    struct packet *packet = current_packet();
    struct choice *choice = current_choice();
    if (!packet || !choice) return LEFT;
    __u32 holder = packet->fragment_start ? recall_first_fragment() : NOBODY;
    bool possible = could_match(packet);
    if (!packet->fragment_start) {
        if (guest) {
            if (packet->has_ports || packet->echo) holder = guest;
        } else if (possible) {
            holder = packet->inbound ? receiver(skb) : sender(skb);
        }
        if (packet->more_fragments) note_first_fragment(holder);
    }
    if (!possible) return LEFT;

    packet->transit = !guest && is_transit(skb, packet);
    *choice = (struct choice){.sliver = sliver_of(holder), .run = run_of(holder), .transit = packet->transit};
    bool for_sliver = choice->sliver != ADMIN && wants(packet, choice, choice->sliver);
    // The administrator's rules meet a guest's packet when it is seen from the node.
    return for_sliver || (!guest && wants(packet, choice, ADMIN)) ? take(skb) : LEFT;
}

// Redirecting to no device frees the packet and tells the sender that it went out.
INLINE int action(int outcome) { return outcome == TAKEN ? bpf_redirect(0, 0) : TC_ACT_UNSPEC; }

GLOBAL int classify_in_full(struct __sk_buff *skb, __u32 network, __u32 inbound, __u32 guest, __u32 is_bridged) {
    struct packet *packet = current_packet();
    if (!packet || !parse(skb, network)) return LEFT;
    packet->of_guest = guest != ADMIN;
    if (inbound) turn_inbound(packet);
    // The node's own traffic is met on the bridge.
    if (is_bridged && inbound && is_local(&packet->flow.local, packet->flow.ipv6)) return LEFT;
    return classify(skb, guest);
}

INLINE int parse_and_classify(struct __sk_buff *skb, __u32 network, bool inbound, __u32 guest, bool is_bridged) {
    return is_plainly_unwanted(skb, network, inbound) ? LEFT
                                                      : classify_in_full(skb, network, inbound, guest, is_bridged);
}

INLINE struct guest guest_behind(__u32 ifindex) {
    struct kinds *in_use = entry(&kinds, 0);
    struct guest *guest = in_use && in_use->guests ? entry(&guests, ifindex) : NULL;
    return guest ? *guest : (struct guest){ADMIN, 0};
}

// First a guest's OUT, then the node's IN.
INLINE int on_ingress(struct __sk_buff *skb, __u32 network) {
    __u32 tag = skb->tc_index;
    if (tag == EMULATED_IN) return TC_ACT_UNSPEC;
    if (tag == EMULATED_OUT || tag == TO_GUEST) skb->tc_index = 0;
    struct guest guest = guest_behind(skb->ifindex);
    if (guest.roles & SEALED) return skb->protocol == NET16(ETHER_ENGINES) ? TC_ACT_UNSPEC : TC_ACT_SHOT;
    int carried = network && guest.roles & WIRED ? cross_wire(skb) : TC_ACT_UNSPEC;
    if (carried != TC_ACT_UNSPEC) return carried;
    if (guest.sliver && tag != FROM_GUEST && parse_and_classify(skb, network, false, guest.sliver, false) == TAKEN)
        return action(TAKEN);
    // A VLAN's packets are met again on its own device.
    bool is_ours =
        !(guest.roles & PORT) && skb->pkt_type <= PACKET_MULTICAST && !(skb->vlan_present && skb->vlan_tci & VLAN_ID);
    bool is_bridged = guest.roles & BRIDGED && skb->pkt_type <= PACKET_OTHERHOST;
    return is_ours || is_bridged ? action(parse_and_classify(skb, network, true, ADMIN, is_bridged)) : TC_ACT_UNSPEC;
}

// First the node's OUT, then a guest's IN.
INLINE int on_egress(struct __sk_buff *skb, __u32 network) {
    __u32 tag = skb->tc_index;
    if (tag == TO_GUEST) return TC_ACT_UNSPEC;
    if (tag == EMULATED_IN || tag == FROM_GUEST) skb->tc_index = 0;
    struct guest guest = guest_behind(skb->ifindex);
    bool is_met =
        !(guest.roles & PORT) || (guest.roles & BRIDGED && guest_behind(skb->ingress_ifindex).roles & BRIDGED);
    if (tag != EMULATED_OUT && is_met && parse_and_classify(skb, network, false, ADMIN, false) == TAKEN)
        return action(TAKEN);
    return guest.sliver ? action(parse_and_classify(skb, network, true, guest.sliver, false)) : TC_ACT_UNSPEC;
}

SEC("classifier") int dummynet_in(struct __sk_buff *skb) { return on_ingress(skb, ETHERNET_BYTES); }

SEC("classifier") int dummynet_out(struct __sk_buff *skb) { return on_egress(skb, ETHERNET_BYTES); }

SEC("classifier") int dummynet_ip_in(struct __sk_buff *skb) { return on_ingress(skb, 0); }

SEC("classifier") int dummynet_ip_out(struct __sk_buff *skb) { return on_egress(skb, 0); }

INLINE int give_back(struct __sk_buff *skb) {
    struct origin *origin = entry(&origins, skb->mark);
    if (!origin) return TC_ACT_SHOT;
    __u32 ifindex = origin->ifindex, flags = origin->flags;
    skb->mark = origin->mark, skb->priority = origin->priority;
    bool of_guest = flags & OF_GUEST, at_ingress = !(flags & INBOUND) == of_guest;
    skb->tc_index = of_guest ? (at_ingress ? FROM_GUEST : TO_GUEST) : (at_ingress ? EMULATED_IN : EMULATED_OUT);
    if (flags & HAS_VLAN) bpf_skb_vlan_push(skb, origin->vlan_protocol, origin->vlan_tag);
    if (ifindex != LOOPBACK) return bpf_redirect(ifindex, at_ingress ? BPF_F_INGRESS : 0);
    // IPv4 that reaches loopback without a route is dropped as martian. This redirect looks one up.
    return flags & IPV6 ? bpf_redirect(ifindex, 0) : bpf_redirect_neigh(ifindex, NULL, 0, 0);
}

// On the engine's private device.
SEC("classifier") int dummynet_back(struct __sk_buff *skb) {
    __u64 cookie = bpf_get_socket_cookie(skb);
    if (cookie == injector_cookie) return give_back(skb);
    return cookie == witness_cookie ? bpf_redirect(skb->ifindex, BPF_F_INGRESS) : TC_ACT_SHOT;
}

// On the private device's ingress, which only witnesses reach.
SEC("classifier") int dummynet_seen(struct __sk_buff *skb) {
    __u32 place;
    __u64 *arrival = bpf_skb_load_bytes(skb, ETHERNET_BYTES, &place, sizeof place) ? NULL : entry(&witnesses, place);
    if (arrival) ONCE(*arrival) = bpf_ktime_get_ns();
    return TC_ACT_STOLEN;
}

// A filter on a socket pair of the daemon's. A datagram gets through if the kernel tells its sender's cgroup.
SEC("socket") int dummynet_probe(struct __sk_buff *skb) {
    struct sk_buff *buffer = plain(skb);
    return cgroup_of(READ(buffer->sk)) ? skb->len : 0;
}

// What is given back has lost its NAT state and its IPv6 scope, and is routed as unicast.
INLINE bool survives_loopback(struct __sk_buff *skb, const struct flow *flow) {
    bool link_local = flow->ipv6 && NET64(flow->remote.high) >> 54 == 0xfe80 >> 6;
    return !link_local && is_local(&flow->remote, flow->ipv6) && !is_translated(skb);
}

// Loopback's egress stands for both directions: first the sender's, then the receiver's.
SEC("classifier") int dummynet_lo(struct __sk_buff *skb) {
    __u32 tag = skb->tc_index;
    if (tag == EMULATED_IN) return TC_ACT_UNSPEC;
    // The few datagrams that are too long for the private device are sent here.
    if (tag != EMULATED_OUT && skb->len > ETHERNET_BYTES + PRIVATE_MTU && bpf_get_socket_cookie(skb) == injector_cookie)
        return give_back(skb);

    struct packet *packet = current_packet();
    if (!packet || !parse(skb, ETHERNET_BYTES)) return TC_ACT_UNSPEC;
    const struct flow *flow = &packet->flow;
    bool could_match_inbound = packet->has_ports && are_named(flow->protocol, flow->remote_port, flow->local_port);
    if (!is_fragment(packet) && !could_match(packet) && !could_match_inbound) return TC_ACT_UNSPEC;
    if (!survives_loopback(skb, flow)) return TC_ACT_UNSPEC;
    if (tag != EMULATED_OUT && classify(skb, ADMIN) == TAKEN) return action(TAKEN);
    return action(classify_in_full(skb, ETHERNET_BYTES, true, ADMIN, false));
}

// The kernel keeps some helpers for programs under a licence that agrees with its own.
char LICENSE[] SEC("license") = "Dual BSD/GPL";
