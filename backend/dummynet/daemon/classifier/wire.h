// Carries a frame from one end of a wire to the other. It gets its new tag here, so that it can also go on by itself.
#pragma once

#include "give_back.h"
#include "take.h"

enum { LABEL_SHIFT = 12 };

INLINE struct wire *wire_at(struct __sk_buff *skb, __u32 tag) {
    struct wire_end end = {skb->ifindex, tag};
    return bpf_map_lookup_elem(&wires, &end);
}

INLINE void readdress(struct __sk_buff *skb, const struct wire *wire) {
    __u8 old[12], new[12];
    if (wire->addressing == KEEPS_ADDRESSES || bpf_skb_load_bytes(skb, 0, old, sizeof old)) return;
    for (int at = 0; at < 6; at++)
        new[at] = wire->addressing == TO_SENDER ? old[at + 6] : wire->next_hop[at], new[at + 6] = old[at];
    bpf_skb_store_bytes(skb, 0, new, sizeof new, 0);
}

// The most specific end that takes the frame: its label, its VLAN, or the whole interface.
INLINE struct wire *retag(struct __sk_buff *skb) {
    __u32 entry, control = skb->vlan_present ? skb->vlan_tci : 0;
    __u32 protocol = skb->vlan_present ? skb->vlan_proto : NET16(ETHER_VLAN);
    bool is_labelled = skb->protocol == NET16(ETHER_MPLS) && !bpf_skb_load_bytes(skb, ETHERNET_BYTES, &entry, 4);
    struct wire *wire = is_labelled ? wire_at(skb, MPLS_TAG | NET32(entry) >> LABEL_SHIFT) : NULL;
    if (wire) {
        entry = NET32((wire->exit.tag & TAG_NUMBER) << LABEL_SHIFT | (NET32(entry) & ((1 << LABEL_SHIFT) - 1)));
        bpf_skb_store_bytes(skb, ETHERNET_BYTES, &entry, 4, 0);
        readdress(skb, wire);
        return wire;
    }
    wire = control & VLAN_ID ? wire_at(skb, VLAN_TAG | (control & VLAN_ID)) : NULL;
    if (wire) {
        bpf_skb_vlan_pop(skb);
    } else if (!(wire = wire_at(skb, 0))) {
        return NULL;
    }
    if (wire->exit.tag) bpf_skb_vlan_push(skb, protocol, (control & ~VLAN_ID) | (wire->exit.tag & VLAN_ID));
    return wire;
}

// `TC_ACT_UNSPEC` for a frame that no wire takes.
GLOBAL int cross_wire(struct __sk_buff *skb) {
    struct packet *packet = current_packet();
    struct choice *choice = current_choice();
    struct wire *wire = packet && choice ? retag(skb) : NULL;
    if (!wire) return TC_ACT_UNSPEC;
    *choice = (struct choice){.verdict = wire->pipe, .slack_us = wire->slack_us, .exit = wire->exit.ifindex};
    __u32 protocol = skb->protocol;
    bool is_emulated = protocol != NET16(ETHER_ARP);
    if (protocol == NET16(ETHER_IPV4) || protocol == NET16(ETHER_IPV6)) {
        is_emulated = parse(skb, ETHERNET_BYTES);
    } else {
        *packet = (struct packet){.network = ETHERNET_BYTES, .transport = ETHERNET_BYTES, .is_not_ip = true};
    }
    if (is_emulated && is_taken(take(skb, false))) return bpf_redirect(0, 0);
    skb->tc_index = EMULATED_OUT;
    return bpf_redirect(choice->exit, 0);
}
