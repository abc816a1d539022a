// The programs on each device. They take the packets that a selector matches, and give back those that the daemon
// sends.
#include "loopback.h"
#include "unowned.h"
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
    if (packet->inbound) return !is_local(LOCAL_END);
    return skb->ingress_ifindex && translation(skb) & DESTINATION_NAT;
}

// Starts the current choice, and says whether a link of the holder's matches the current packet.
GLOBAL int sliver_wants(struct __sk_buff *skb, __u32 holder) {
    struct packet *packet = current_packet();
    struct choice *choice = current_choice();
    if (!packet || !choice) return false;
    *choice = (struct choice){.sliver = sliver_of(holder), .run = run_of(holder)};
    if (choice->sliver == ADMIN || packet->flags & SKIPS_SLIVER) return false;
    if (skb->ifindex == LOOPBACK && !packet->inbound && packet->has_ports && !packet->obstacle) find_peer(skb);

    bool is_wanted = wants(packet, choice, choice->sliver);
    if (choice->flags & BOTH_ENDS) {
        is_wanted = is_wanted || peer_wants(choice);
        // Which pipes it will cross is for the daemon to say, and it may be none.
        choice->slack_us = 0;
    }
    if (is_wanted && packet->early_fragments) count_miss(EARLY_FRAGMENT, packet->early_fragments);
    if (is_wanted && !packet->inbound) count_looped_copy(skb, packet);
    return is_wanted;
}

// For `parse_packet`: it has arrived, and is seen from the container behind a sliver's interface.
enum { IS_INBOUND = 1, IS_OF_GUEST = 2 };

// Makes this the current packet. `flags` and `obstacle` are as in `struct packet`.
GLOBAL int parse_packet(struct __sk_buff *skb, __u32 network, __u32 view, __u32 flags, __u32 obstacle) {
    struct packet *packet = current_packet();
    if (!packet || !parse(skb, network)) return false;
    packet->of_guest = !!(view & IS_OF_GUEST);
    packet->flags = flags;
    packet->obstacle = obstacle;
    if (view & IS_INBOUND) turn();
    return true;
}

// Undoes what was done to the current packet to find a sliver for it.
INLINE void parse_again(struct __sk_buff *skb, const struct packet *packet, __u32 network) {
    __u32 view = packet->inbound * IS_INBOUND | packet->of_guest * IS_OF_GUEST;
    parse_packet(skb, network, view, packet->flags, packet->obstacle);
}

// As `sliver_wants`, for an inbound ICMP error. That belongs to whoever sent the packet that it quotes.
INLINE bool sliver_wants_error(struct __sk_buff *skb, struct packet *packet, struct choice *choice, __u32 guest) {
    __u32 network = packet->network, holder = NOBODY;
    bool is_readable = parse_quoted(skb) && (packet->has_ports || packet->echo);
    if (is_readable && could_match(packet)) holder = guest ?: receiver(skb);
    bool is_wanted = sliver_wants(skb, holder);
    choice->flags |= holder == NOBODY ? 0 : QUOTES;
    choice->quoted_protocol = packet->flow.protocol;
    choice->quoted_local_port = packet->flow.local_port;
    choice->quoted_remote_port = packet->flow.remote_port;
    parse_again(skb, packet, network);
    return is_wanted;
}

INLINE __u32 find_holder(struct __sk_buff *skb, const struct packet *packet, __u32 guest) {
    if (packet->fragment_start) {
        __u32 holder = recall_first_fragment();
        if (holder != UNKNOWN_DATAGRAM) return holder;
        note_datagram(NOBODY);
        return NOBODY;
    }
    __u32 holder = NOBODY;
    if (guest) {
        if (packet->has_ports || packet->echo) holder = guest;
    } else if (could_match(packet)) {
        __u32 rewritten = packet->inbound ? 0 : translation(skb);
        if (rewritten & SOURCE_NAT) count_hidden_opening(skb);
        holder = packet->inbound ? receiver(skb) : sender(skb, !!rewritten);
    }
    if (packet->more_fragments) note_datagram(holder);
    return holder;
}

// For a packet that the link of the socket at its port wants, and that NAT may send elsewhere. A datagram in fragments
// reaches its socket only when it is whole, too late for a trial.
INLINE int take_untried(struct __sk_buff *skb, const struct packet *packet, const struct choice *choice) {
    if (is_fragment(packet)) {
        count_miss(NAT, 1);
        note_datagram(NOBODY);
        return MISSED;
    }
    note_flow(skb, choice->sliver + choice->run * OWNERS, UNTRIED);
    return take(skb, true);
}

INLINE int decide(struct __sk_buff *skb, struct packet *packet, struct choice *choice, __u32 guest) {
    if (!guest && !packet->inbound && !packet->fragment_start && may_be_ipsec(packet)) {
        count_encrypted(skb);
        parse_again(skb, packet, packet->network);
    }

    bool for_sliver = false;
    if (packet->is_error && packet->inbound && !is_fragment(packet)) {
        for_sliver = sliver_wants_error(skb, packet, choice, guest);
    } else {
        __u32 holder = find_holder(skb, packet, guest);
        if (!could_match(packet)) return LEFT;
        if (!guest && packet->inbound && (came_to_many(skb) || packet->obstacle == MULTICAST)) count_listeners(skb);
        for_sliver = sliver_wants(skb, holder);
    }
    packet->transit = !guest && is_transit(skb, packet);
    choice->transit = packet->transit;
    // The administrator's rules meet a guest's packet when it is seen from the node.
    bool meets_admin = !guest && !(packet->flags & SKIPS_ADMIN);
    if (for_sliver && packet->is_untried && has_nat(skb)) return take_untried(skb, packet, choice);
    return for_sliver || (meets_admin && wants(packet, choice, ADMIN)) ? take(skb, false) : LEFT;
}

// Decides on the current packet, and spoils it. `guest` is the sliver behind this interface, for a packet that is seen
// from there.
GLOBAL int classify(struct __sk_buff *skb, __u32 guest) {
    struct packet *packet = current_packet();
    struct choice *choice = current_choice();
    if (!packet || !choice) return LEFT;
    int outcome = decide(skb, packet, choice, guest);
    if (packet->forgotten) count_forgotten();
    return outcome;
}

INLINE int action(struct __sk_buff *skb, int outcome) {
    if (!is_taken(outcome)) return TC_ACT_UNSPEC;
    // Redirecting to no device frees the packet and tells the sender that it went out.
    if (outcome == TAKEN) return bpf_redirect(0, 0);
    // The administrator's filters will meet the copy.
    if (outcome == TRIED) return TC_ACT_OK;
    skb->tc_index = TO_SINK;
    return bpf_redirect(private_device, 0);
}

// Where the classifier meets a packet.
struct hook {
    __u32 network, obstacle;
};

INLINE bool is_unwanted(struct __sk_buff *skb, struct hook hook, bool inbound) {
    return !hook.obstacle && is_plainly_unwanted(skb, hook.network, inbound);
}

INLINE int classify_for_guest(struct __sk_buff *skb, struct hook hook, bool inbound, __u32 guest) {
    __u32 view = IS_OF_GUEST | inbound * IS_INBOUND;
    if (is_unwanted(skb, hook, inbound) || !parse_packet(skb, hook.network, view, 0, hook.obstacle)) return LEFT;
    return classify(skb, guest);
}

INLINE struct guest guest_behind(__u32 ifindex) {
    struct kinds *in_use = entry(&kinds, 0);
    struct guest *guest = in_use && in_use->guests ? entry(&guests, ifindex) : NULL;
    return guest ? *guest : (struct guest){ADMIN, 0};
}

// For the node's own copy of what it sends to many, which has no link header on any device.
INLINE int on_looped_copy(struct __sk_buff *skb) {
    if (parse_packet(skb, 0, IS_INBOUND, 0, MULTICAST)) count_listeners(skb);
    return TC_ACT_UNSPEC;
}

// First a guest's OUT, then the node's IN.
INLINE int on_ingress(struct __sk_buff *skb, struct hook hook) {
    if (skb->pkt_type == PACKET_LOOPBACK) return on_looped_copy(skb);
    __u32 tag = skb->tc_index, kind = tag & TAG_KIND;
    if (kind == EMULATED_IN && welcome_back(skb, tag)) return TC_ACT_UNSPEC;
    if (kind == EMULATED_OUT || kind == TO_GUEST) skb->tc_index = 0;
    struct guest guest = guest_behind(skb->ifindex);
    if (guest.roles & SEALED) return skb->protocol == NET16(ETHER_ENGINES) ? TC_ACT_UNSPEC : TC_ACT_SHOT;
    int carried = hook.network && guest.roles & WIRED ? cross_wire(skb) : TC_ACT_UNSPEC;
    if (carried != TC_ACT_UNSPEC) return carried;
    int outcome = guest.sliver && kind != FROM_GUEST ? classify_for_guest(skb, hook, false, guest.sliver) : LEFT;
    if (is_taken(outcome)) return action(skb, outcome);

    // A VLAN's packets are met again on its own device.
    __u32 type = skb->pkt_type;
    bool is_ours = !(guest.roles & PORT) && type != PACKET_OTHERHOST && !(skb->vlan_present && skb->vlan_tci & VLAN_ID);
    bool is_bridged = guest.roles & BRIDGED && type <= PACKET_OTHERHOST;
    if (!(is_ours || is_bridged) || is_unwanted(skb, hook, true)) return TC_ACT_UNSPEC;
    // The administrator's rules have had the tunnel's packet that this one came in.
    __u32 flags = kind == EMULATED_IN ? SKIPS_ADMIN : 0;
    const struct packet *packet = current_packet();
    if (!packet || !parse_packet(skb, hook.network, IS_INBOUND, flags, hook.obstacle)) return TC_ACT_UNSPEC;
    // The node's own traffic is met on the bridge.
    if (is_bridged && is_local(LOCAL_END)) return TC_ACT_UNSPEC;
    return action(skb, classify(skb, ADMIN));
}

// First the node's OUT, then a guest's IN.
INLINE int on_egress(struct __sk_buff *skb, struct hook hook) {
    __u32 kind = skb->tc_index & TAG_KIND;
    if (kind == TO_GUEST) return TC_ACT_UNSPEC;
    if (kind == EMULATED_IN || kind == FROM_GUEST) skb->tc_index = 0;
    struct guest guest = guest_behind(skb->ifindex);
    bool is_met =
        !(guest.roles & PORT) || (guest.roles & BRIDGED && guest_behind(skb->ingress_ifindex).roles & BRIDGED);
    // A filter on a device above this one may have overwritten the tag, but the packet still has the daemon's socket.
    if (kind != EMULATED_OUT && is_met && !is_unwanted(skb, hook, false) &&
        (skb->ingress_ifindex || !turns_out_injected(skb)) && parse_packet(skb, hook.network, 0, 0, hook.obstacle)) {
        int outcome = classify(skb, ADMIN);
        if (is_taken(outcome)) return action(skb, outcome);
        // A device below this one must not count it again.
        if (outcome == MISSED) skb->tc_index = EMULATED_OUT;
    }
    return guest.sliver ? action(skb, classify_for_guest(skb, hook, true, guest.sliver)) : TC_ACT_UNSPEC;
}

INLINE struct hook hook_without_ethernet(struct __sk_buff *skb) {
    return traits_of(skb->ifindex) & FOREIGN ? (struct hook){network_offset(skb), DEVICE} : (struct hook){0, NO_CAUSE};
}

SEC("classifier") int dummynet_in(struct __sk_buff *skb) { return on_ingress(skb, (struct hook){ETHERNET_BYTES, 0}); }

SEC("classifier") int dummynet_out(struct __sk_buff *skb) { return on_egress(skb, (struct hook){ETHERNET_BYTES, 0}); }

SEC("classifier") int dummynet_ip_in(struct __sk_buff *skb) { return on_ingress(skb, hook_without_ethernet(skb)); }

// Loopback's egress stands for both directions: first the sender's, then the receiver's.
INLINE int on_loopback(struct __sk_buff *skb) {
    __u32 tag = skb->tc_index, kind = tag & TAG_KIND;
    if (kind == EMULATED_IN && welcome_back(skb, tag)) return TC_ACT_UNSPEC;
    // The few datagrams that are too long for the private device are sent here.
    if (kind != EMULATED_OUT && skb->len > ETHERNET_BYTES + PRIVATE_MTU && is_injected(skb)) return give_back(skb);

    struct packet *packet = current_packet();
    if (!packet || !parse(skb, ETHERNET_BYTES)) return TC_ACT_UNSPEC;
    const struct flow *flow = &packet->flow;
    bool could_match_inbound =
        packet->has_ports ? are_named(flow->protocol, flow->remote_port, flow->local_port) : packet->is_error;
    if (!is_fragment(packet) && !could_match(packet) && !could_match_inbound) return TC_ACT_UNSPEC;
    __u32 obstacle = obstacle_on_loopback(skb, flow), flags = 0;
    if (kind == EMULATED_OUT) {
        flags = (tag & TAG_SLIVER_DONE ? SKIPS_SLIVER : 0) | (tag & TAG_MAY_FRAGMENT ? MAY_FRAGMENT : 0);
    } else {
        packet->obstacle = obstacle;
        int outcome = classify(skb, ADMIN);
        if (is_taken(outcome)) return action(skb, outcome);
    }
    if (!parse_packet(skb, ETHERNET_BYTES, IS_INBOUND, flags, obstacle)) return TC_ACT_UNSPEC;
    return action(skb, classify(skb, ADMIN));
}

// Loopback shares it, since the verifier goes through all of the classifier for each program, at every start.
SEC("classifier") int dummynet_ip_out(struct __sk_buff *skb) {
    return skb->ifindex == LOOPBACK ? on_loopback(skb) : on_egress(skb, hook_without_ethernet(skb));
}

// On the engine's private device.
SEC("classifier") int dummynet_back(struct __sk_buff *skb) {
    if (skb->tc_index == TO_SINK) return TC_ACT_OK;
    if (is_injected(skb)) return give_back(skb);
    return bpf_get_socket_cookie(skb) == witness_cookie ? bpf_redirect(skb->ifindex, BPF_F_INGRESS) : TC_ACT_SHOT;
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

// A filter on the sockets that packets on trial are assigned to. It lets nothing through.
SEC("socket") int dummynet_trial(struct __sk_buff *skb) {
    end_trial(skb);
    return 0;
}

// The kernel keeps some helpers for programs under a licence that agrees with its own.
char LICENSE[] SEC("license") = "Dual BSD/GPL";
