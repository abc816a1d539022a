// Finds out whether an inbound packet will reach the socket at its port, or whether NAT sends it elsewhere.
//
// Netfilter runs after the classifier, so a user could otherwise bind a port that root forwards, and drop its packets.
// On a node that has NAT, the first packet of a flow is therefore put on trial. Its copy goes to the daemon as usual.
// The original goes on through netfilter, but is assigned to a socket of the daemon's, and the kernel forwards no such
// packet. If it reaches that socket with its address unchanged, the copy is the user's. Otherwise the daemon gives it
// back.
#pragma once

#include "owner.h"

// In `tc_index`, with the number of the trial. No other tag has this bit.
enum { ON_TRIAL = 0x8000 };

// The daemon waits longer than this for a verdict, so one that comes in this time is sure to be seen.
#define TRIAL_PATIENCE (200 * MICROSECOND)

struct trial {
    struct flow flow;
    __u64 began;
    __u32 pipe;
};
MAP(trials, ARRAY, TRIALS, 0, __u32, struct trial);

struct docket {
    __u32 last;
};
PER_CPU(docket)

// Where the daemon's socket is bound. These addresses are reserved for what is never answered.
INLINE struct bpf_sock *trial_socket(struct __sk_buff *skb, const struct flow *flow) {
    struct bpf_sock_tuple tuple = {};
    bool is_tcp = flow->protocol == TCP;
    if (flow->ipv6) {
        tuple.ipv6.daddr[0] = NET32(0x01000000);
        tuple.ipv6.dport = NET16(is_tcp ? trial_ports[2] : trial_ports[3]);
    } else {
        tuple.ipv4.daddr = NET32(0xc0000008);
        tuple.ipv4.dport = NET16(is_tcp ? trial_ports[0] : trial_ports[1]);
    }
    return find_socket(skb, flow, &tuple);
}

// Puts the current packet on trial. Returns its tag, or zero if it cannot be tried.
GLOBAL __u32 begin_trial(struct __sk_buff *skb, __u64 now) {
    enum { TRIALS_OF_CPU = 128 };
    const struct packet *packet = current_packet();
    const struct choice *choice = current_choice();
    struct docket *docket = current_docket();
    if (!packet || !choice || !docket) return 0;
    __u32 number = (bpf_get_smp_processor_id() * TRIALS_OF_CPU + ++docket->last % TRIALS_OF_CPU) % TRIALS;
    struct trial *trial = entry(&trials, number);
    struct bpf_sock *socket = trial ? trial_socket(skb, &packet->flow) : NULL;
    if (!socket) return 0;
    bool is_assigned = !bpf_sk_assign(skb, socket, 0);
    bpf_sk_release(socket);
    if (!is_assigned) return 0;
    trial->flow = packet->flow;
    trial->began = now;
    trial->pipe = choice->verdict;
    // The kernel makes this the `tc_index` of a packet that a filter accepts.
    skb->tc_classid = ON_TRIAL | number;
    return ON_TRIAL | number;
}

// For a packet that has reached the daemon's socket, and starts at its transport header.
INLINE bool is_unchanged(struct __sk_buff *skb, const struct flow *flow) {
    enum { IPV4_DESTINATION = 16, IPV6_DESTINATION = 24 };
    __u16 ports[2];
    if (bpf_skb_load_bytes(skb, 0, ports, sizeof ports)) return false;
    if (NET16(ports[0]) != flow->remote_port || NET16(ports[1]) != flow->local_port) return false;
    struct address address = {};
    if (flow->ipv6) {
        bpf_skb_load_bytes_relative(skb, IPV6_DESTINATION, &address, sizeof address, BPF_HDR_START_NET);
    } else {
        __u32 ipv4 = 0;
        bpf_skb_load_bytes_relative(skb, IPV4_DESTINATION, &ipv4, sizeof ipv4, BPF_HDR_START_NET);
        address = mapped(ipv4);
    }
    return address.high == flow->local.high && address.low == flow->local.low;
}

INLINE void end_trial(struct __sk_buff *skb) {
    __u32 tag = skb->tc_index, number = tag & ~ON_TRIAL;
    const struct trial *trial = tag & ON_TRIAL ? entry(&trials, number) : NULL;
    __u64 *verdict = entry(&verdicts, number);
    if (!trial || !verdict || !is_unchanged(skb, &trial->flow)) return;
    ONCE(*verdict) = trial->began;
    struct known_flow *known = recall_flow(&trial->flow);
    if (known && known->path == UNTRIED) known->path = DIRECT;
    if (bpf_ktime_get_ns() > trial->began + TRIAL_PATIENCE && trial->pipe != ASK)
        count_on_pipe(OF_SLIVERS, trial->pipe, NAT, 1);
}
