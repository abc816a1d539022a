// What is particular to loopback, where one packet has two sockets of this node.
#pragma once

#include "misses.h"
#include "owner.h"

// Each flow whose two ends are one sliver's, as its opener sees it.
struct opener {
    struct lease lease;
};
SHARED_TABLE(openers, OPENERS, 1 << 15, FLOW_GRACE, struct flow, struct opener)

// What is given back has lost its NAT state and its IPv6 scope, and is routed as unicast.
INLINE enum cause obstacle_on_loopback(struct __sk_buff *skb, const struct flow *flow) {
    if (flow->ipv6 && NET64(flow->remote.high) >> 54 == 0xfe80 >> 6) return LINK_LOCAL;
    if (is_translated(skb)) return NAT;
    if (is_local(REMOTE_END)) return NO_CAUSE;
    bool is_broadcast = !flow->ipv6 && NET32(unmapped(&flow->remote)) == 0x7fffffff;
    return is_broadcast || is_multicast(&flow->remote, flow->ipv6) ? MULTICAST : ROUTE;
}

INLINE bool is_known_opener(const struct flow *flow, __u64 now) {
    struct lease *opener = bpf_map_lookup_elem(&openers, flow);
    if (!opener || now > opener->needed_until + FLOW_GRACE) return false;
    if (now + FLOW_NEED > opener->needed_until + SECOND) opener->needed_until = now + FLOW_NEED;
    return true;
}

// Whether the current packet's sender has opened its connection. For UDP, that is the end that spoke first.
GLOBAL int is_from_opener(struct __sk_buff *skb, __u32 holder) {
    struct packet *packet = current_packet();
    if (!packet) return false;
    __u64 now = bpf_ktime_get_ns();
    bool opens = opens_connection(packet);
    if (!opens && is_known_opener(&packet->flow, now)) return true;
    turn();
    if (opens) bpf_map_delete_elem(&openers, &packet->flow);
    bool is_answer = is_known_opener(&packet->flow, now);
    turn();
    if (is_answer) return false;
    // The connection may be older than its link. An accepted socket has its listener's backlog.
    struct bpf_sock *socket = attached_socket(skb);
    if (!opens && socket && READ(((struct sock *)plain(socket))->sk_max_ack_backlog)) return false;
    struct opener opener = {{.needed_until = now + FLOW_NEED, .holder = holder}};
    keep_in_openers(packet, &packet->flow, &opener, FOR_INBOUND | FOR_OUTBOUND);
    return true;
}

// Notes in the current choice if the current packet goes to another socket of its sender's sliver. The daemon then
// sends it through the links of both ends in one go, and through a link that has both ends only once.
GLOBAL int find_peer(struct __sk_buff *skb) {
    struct packet *packet = current_packet();
    struct choice *choice = current_choice();
    if (!packet || !choice) return 0;
    __u32 uid_plus_one = packet->uid_plus_one, gid_plus_one = packet->gid_plus_one;
    turn();
    __u32 peer = receiver(skb);
    turn();
    packet->uid_plus_one = uid_plus_one, packet->gid_plus_one = gid_plus_one;
    if (sliver_of(peer) != choice->sliver) return 0;
    choice->peer_run = run_of(peer);
    choice->flags |= BOTH_ENDS | (is_from_opener(skb, choice->sliver + choice->run * OWNERS) ? FROM_OPENER : 0);
    return 0;
}

// Whether a link of the receiving end matches the current packet, whose choice has `BOTH_ENDS`.
INLINE bool peer_wants(struct choice *choice) {
    __u32 run = choice->run;
    choice->run = choice->peer_run;
    turn();
    bool is_wanted = choose(true);
    turn();
    choice->run = run;
    return is_wanted;
}
