// Runs a packet down one owner's selector.
#pragma once

#include "packet.h"

struct choice {
    __u32 sliver, run, transit, owner, verdict, slack_us;
    // The interface by which a wire's frame leaves.
    __u32 exit;
    // Those of `BOTH_ENDS`, `FROM_OPENER` and `QUOTES` that hold, and what they bring.
    __u32 flags;
    __u16 peer_run, quoted_protocol, quoted_local_port, quoted_remote_port;
};
PER_CPU(choice)

struct scan {
    struct wide fields[FIELDS];
    // A bit for each field that the packet has.
    __u32 present;
    // And one for each that may have any value.
    __u32 unknown;
    __u32 selector;
    // The place of the next term.
    __u32 next;
    __u32 clause_holds, rule_fails;
    __u32 verdict, slack_us, is_of_run;
};
PER_CPU(scan)

// Older verifiers do not see that a port has 16 bits after its bytes were swapped.
INLINE __u8 interest_in(const struct interest *named, __u64 port) {
    OPAQUE(port);
    return named->port[port & 0xffff];
}

INLINE bool are_named(__u16 protocol, __u16 local_port, __u16 remote_port) {
    struct interest *named = entry(&interest, 0);
    if (!named) return false;
    __u8 wanted = named->any_port | (interest_in(named, local_port) & (TCP_LOCAL | UDP_LOCAL)) |
                  (interest_in(named, remote_port) & (TCP_REMOTE | UDP_REMOTE));
    return wanted & (protocol == TCP ? TCP_LOCAL | TCP_REMOTE : UDP_LOCAL | UDP_REMOTE);
}

INLINE bool could_match(const struct packet *packet) {
    if (packet->has_ports) return are_named(packet->flow.protocol, packet->flow.local_port, packet->flow.remote_port);
    struct interest *named = entry(&interest, 0);
    return named && named->any_port & PORTLESS;
}

// What `could_match` would deny, for plain TCP and UDP, without a copy or a call.
INLINE bool is_plainly_unwanted(struct __sk_buff *skb, __u32 network, bool inbound) {
    __u8 *ip = (__u8 *)(__u64)skb->data + network, *end = (__u8 *)(__u64)skb->data_end, protocol;
    __u16 source, destination;
    if (skb->protocol == NET16(ETHER_IPV4)) {
        bool is_plain = ip + 24 <= end && ip[0] == 0x45 && !(*(__u16 *)(ip + 6) & NET16(0x3fff));
        if (!is_plain) return false;
        protocol = ip[9], source = NET16(*(__u16 *)(ip + 20)), destination = NET16(*(__u16 *)(ip + 22));
    } else {
        if (skb->protocol != NET16(ETHER_IPV6) || ip + 44 > end) return false;
        protocol = ip[6], source = NET16(*(__u16 *)(ip + 40)), destination = NET16(*(__u16 *)(ip + 42));
    }
    if (protocol != TCP && (protocol != UDP || source == ESP_IN_UDP_PORT || destination == ESP_IN_UDP_PORT))
        return false;
    return inbound ? !are_named(protocol, destination, source) : !are_named(protocol, source, destination);
}

INLINE bool at_most(const struct wide *left, const struct wide *right) {
    return left->high == right->high ? left->low <= right->low : left->high < right->high;
}

// True once a rule has matched.
INLINE bool scan_term(struct scan *scan, const struct term *term) {
    __u64 field = term->field;
    OPAQUE(field);
    if (field >= FIELDS) return false;
    const struct wide *value = &scan->fields[field];
    bool holds = scan->present >> field & 1 && at_most(&term->least, value) && at_most(value, &term->most);
    holds |= scan->unknown >> field & 1;
    scan->next++;
    if (term->ends & GATE) {
        if (!holds) scan->next = term->verdict;
        return false;
    }
    if (holds) scan->clause_holds = true;
    if (term->ends & ENDS_CLAUSE) {
        scan->rule_fails |= !scan->clause_holds;
        scan->clause_holds = false;
    }
    if (!(term->ends & ENDS_RULE)) return false;
    if (scan->rule_fails) return scan->rule_fails = false;
    scan->verdict = term->verdict, scan->slack_us = term->slack_us;
    scan->is_of_run = term->ends & OF_RUN;
    return true;
}

// True when the scan is over. A selector ends with a rule that always matches.
GLOBAL int scan_chunk(void) {
    struct scan *scan = current_scan();
    if (!scan) return true;
    struct chunk_key key = {scan->selector, scan->next / TERMS_IN_CHUNK};
    struct chunk *chunk = bpf_map_lookup_elem(&chunks, &key);
    if (!chunk) return true;
    for (int term = 0; term < TERMS_IN_CHUNK; term++)
        if (scan->next == key.index * TERMS_IN_CHUNK + term && scan_term(scan, &chunk->terms[term])) return true;
    return false;
}

// Goes on to the next rule that matches.
GLOBAL int scan_selector(void) {
    for (__u32 chunk = 0; chunk < CHUNKS_IN_SELECTOR; chunk++)
        if (scan_chunk()) break;
    return 0;
}

INLINE struct wide host_order(const struct address *address) {
    return (struct wide){NET64(address->low), NET64(address->high)};
}

INLINE void start_scan(struct scan *scan, const struct packet *packet, const struct choice *choice, __u32 selector) {
    const struct flow *flow = &packet->flow;
    *scan = (struct scan){.selector = selector, .verdict = ASK};
    scan->fields[RUN].low = choice->run;
    scan->fields[IS_TRANSIT].low = choice->transit;
    scan->fields[PROTOCOL].low = flow->protocol;
    scan->fields[LOCAL_PORT].low = flow->local_port;
    scan->fields[REMOTE_PORT].low = flow->remote_port;
    scan->fields[LOCAL_IPV4] = scan->fields[LOCAL_IPV6] = host_order(&flow->local);
    scan->fields[REMOTE_IPV4] = scan->fields[REMOTE_IPV6] = host_order(&flow->remote);
    scan->present = 1 << RUN | 1 << IS_TRANSIT | 1 << PROTOCOL;
    scan->present |= packet->has_ports ? 1 << LOCAL_PORT | 1 << REMOTE_PORT : 0;
    scan->present |= flow->ipv6 ? 1 << LOCAL_IPV6 | 1 << REMOTE_IPV6 : 1 << LOCAL_IPV4 | 1 << REMOTE_IPV4;
    if (packet->remote_is_unknown)
        scan->unknown = packet->has_ports << REMOTE_PORT | 1 << REMOTE_IPV4 | 1 << REMOTE_IPV6;
}

// Sets the current choice's verdict from its owner's selector for the given direction. True unless that is `PASS`.
GLOBAL int choose(__u32 inbound) {
    struct choice *choice = current_choice();
    struct owner *owner = choice ? entry(&owners, choice->owner) : NULL;
    if (!owner) return false;
    __u32 *current = inbound ? &owner->selector[1] : &owner->selector[0];
    __u32 selector = ONCE(*current);
    if (!selector) return false;

    struct packet *packet = current_packet();
    struct scan *scan = current_scan();
    if (!packet || !scan) return false;
    start_scan(scan, packet, choice, selector);
    scan_selector();

    // The daemon frees a selector only after replacing it. If it did so meanwhile, let it decide, so that none slips
    // by.
    choice->verdict = ONCE(*current) == selector ? scan->verdict : ASK;
    choice->slack_us = choice->verdict == ASK ? 0 : scan->slack_us;
    return choice->verdict != PASS;
}
