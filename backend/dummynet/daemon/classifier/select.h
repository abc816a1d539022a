// Runs a packet down one owner's selector.
#pragma once

#include "packet.h"

struct choice {
    __u32 sliver, run, transit, owner, verdict, slack_us;
    // The interface by which a wire's frame leaves.
    __u32 exit;
};

struct scan {
    struct wide fields[FIELDS];
    // A bit for each field that the packet has.
    __u32 present;
    __u32 clause_holds, rule_fails;
    __u32 verdict, slack_us;
};

INLINE bool could_match(const struct packet *packet) {
    struct interest *named = entry(&interest, 0);
    if (!named) return false;
    __u8 wanted = named->any_port;
    if (!packet->has_ports) return wanted & PORTLESS;
    wanted |= named->port[packet->flow.local_port] & (TCP_LOCAL | UDP_LOCAL);
    wanted |= named->port[packet->flow.remote_port] & (TCP_REMOTE | UDP_REMOTE);
    return wanted & (packet->flow.protocol == TCP ? TCP_LOCAL | TCP_REMOTE : UDP_LOCAL | UDP_REMOTE);
}

INLINE bool at_most(const struct wide *left, const struct wide *right) {
    return left->high == right->high ? left->low <= right->low : left->high < right->high;
}

// True once a rule has matched.
GLOBAL int scan_term(struct scan *scan, const struct term *term) {
    if (!scan || !term) return false;
    __u64 field = term->field;
    asm volatile("" : "+r"(field));
    if (field >= FIELDS) return false;
    const struct wide *value = &scan->fields[field];
    if (scan->present >> field & 1 && at_most(&term->least, value) && at_most(value, &term->most))
        scan->clause_holds = true;
    if (term->ends & ENDS_CLAUSE) {
        scan->rule_fails |= !scan->clause_holds;
        scan->clause_holds = false;
    }
    if (!(term->ends & ENDS_RULE)) return false;
    if (scan->rule_fails) return scan->rule_fails = false;
    scan->verdict = term->verdict, scan->slack_us = term->slack_us;
    return true;
}

// True when the scan is over. A selector ends with a rule that always matches.
GLOBAL int scan_chunk(struct scan *scan, __u32 selector, __u32 index) {
    struct chunk_key key = {selector, index};
    struct chunk *chunk = bpf_map_lookup_elem(&chunks, &key);
    if (!chunk) return true;
    for (int term = 0; term < TERMS_IN_CHUNK; term++)
        if (scan_term(scan, &chunk->terms[term])) return true;
    return false;
}

GLOBAL int scan_selector(struct scan *scan, __u32 selector) {
    for (__u32 index = 0; index < CHUNKS_IN_SELECTOR; index++)
        if (scan_chunk(scan, selector, index)) break;
    return 0;
}

INLINE struct wide host_order(const struct address *address) {
    return (struct wide){NET64(address->low), NET64(address->high)};
}

// Sets the verdict of `choice->owner`'s selector for the given direction. True unless that is `PASS`.
GLOBAL int choose(const struct flow *flow, __u32 has_ports, __u32 inbound, struct choice *choice) {
    if (!flow || !choice) return false;
    struct owner *owner = entry(&owners, choice->owner);
    if (!owner) return false;
    __u32 *current = inbound ? &owner->selector[1] : &owner->selector[0], selector = ONCE(*current);
    if (!selector) return false;

    struct scan scan = {.verdict = ASK};
    scan.fields[RUN].low = choice->run;
    scan.fields[IS_TRANSIT].low = choice->transit;
    scan.fields[PROTOCOL].low = flow->protocol;
    scan.fields[LOCAL_PORT].low = flow->local_port;
    scan.fields[REMOTE_PORT].low = flow->remote_port;
    scan.fields[LOCAL_IPV4] = scan.fields[LOCAL_IPV6] = host_order(&flow->local);
    scan.fields[REMOTE_IPV4] = scan.fields[REMOTE_IPV6] = host_order(&flow->remote);
    scan.present = 1 << RUN | 1 << IS_TRANSIT | 1 << PROTOCOL | (has_ports ? 1 << LOCAL_PORT | 1 << REMOTE_PORT : 0) |
                   (flow->ipv6 ? 1 << LOCAL_IPV6 | 1 << REMOTE_IPV6 : 1 << LOCAL_IPV4 | 1 << REMOTE_IPV4);
    scan_selector(&scan, selector);

    // The daemon frees a selector only after replacing it. If it did so meanwhile, let it decide, so that none slips
    // by.
    choice->verdict = ONCE(*current) == selector ? scan.verdict : ASK;
    choice->slack_us = choice->verdict == ASK ? 0 : scan.slack_us;
    return choice->verdict != PASS;
}
