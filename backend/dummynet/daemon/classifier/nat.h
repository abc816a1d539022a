// Tells whether the node has NAT at all.
#pragma once

#include "shared.h"

struct nat {
    __u64 checked_in_tick;
    __u32 is_hooked;
};
PER_CPU(nat)

// Whatever its rules are written in, NAT has one hook before routing, at this priority.
INLINE bool has_nat_hook(struct nf_hook_entries *entries) {
    enum { NAT_PRIORITY = -100, MOST_HOOKS = 32, ENTRY_BYTES = 2 * sizeof(void *) };
    if (!entries) return false;
    __u32 count = READ(entries->num_hook_entries);
    // Each hook's description follows the list of their functions.
    struct nf_hook_ops **hooks = (void *)entries + FIELD(entries->hooks, FIELD_OFFSET) + count * ENTRY_BYTES;
    for (__u32 index = 0; index < MOST_HOOKS && index < count; index++) {
        struct nf_hook_ops *hook = READ(hooks[index]);
        if (READ(hook->priority) == NAT_PRIORITY) return true;
    }
    return false;
}

// Finding out takes many reads of the kernel's memory, so the answer is kept for one tick, which is 10 ms at most.
GLOBAL int has_nat(struct __sk_buff *skb) {
    struct nat *nat = current_nat();
    if (!nat) return false;
    __u64 tick = bpf_jiffies64();
    if (tick == nat->checked_in_tick) return nat->is_hooked;
    struct sk_buff *buffer = plain(skb);
    struct net_device *device = READ(buffer->dev);
    struct net *net = READ(device->nd_net.net);
    if (!FIELD(net->nf.hooks_ipv4, FIELD_EXISTS)) return false;
    nat->is_hooked = has_nat_hook(READ(net->nf.hooks_ipv4[0])) || has_nat_hook(READ(net->nf.hooks_ipv6[0]));
    nat->checked_in_tick = tick;
    return nat->is_hooked;
}
