// Shares out the tables that packets fill, so that one owner's traffic cannot make them forget another's.
//
// Each entry leases one of its table's places. A new entry draws a few places at random and takes the best, so an entry
// that is still needed goes only to make room for an owner who holds no more than its own does.
#pragma once

#include "misses.h"

// Every value of a shared table starts with this.
struct lease {
    // Its owner's longest delay is added, since a packet may spend that long on a link.
    __u64 needed_until;
    __u32 holder, place;
};

// The packets that would go unemulated without an entry.
enum { FOR_OUTBOUND = 1, FOR_INBOUND = 2 };
struct tenant {
    struct flow flow;
    // No directions means that the place has never been taken.
    __u32 holder, directions;
};

enum table { FLOWS, ECHOES, DATAGRAMS, OPENERS, TABLES };
struct holding {
    __u64 places[TABLES];
};
MAP(holdings, ARRAY, OWNERS, 0, __u32, struct holding);

// The needed entries that went for the current packet's sake. It makes one entry in each table, and two among flows.
enum { MOST_FORGOTTEN = TABLES };
struct forgotten {
    struct tenant tenants[MOST_FORGOTTEN];
};
PER_CPU(forgotten)

struct terms_of_lease {
    __u32 table, places;
    // For how long an entry that is no longer needed may still be of use.
    __u64 grace;
};

// How readily a place is given up. A hog holds more than a 64th of the table.
enum vacancy { PROTECTED, NEEDED, UNNEEDED, NEEDED_BY_HOG, UNNEEDED_BY_HOG, FREE };
enum { DRAWS = 16, HOGS_SHARE = 64, VACANCY_SHIFT = 60, HOLDING_SHIFT = 36, AGE_SHIFT = 20 };

// Racing CPUs can make the count a little wrong, and so negative.
INLINE __u64 places_held(__u32 holder, __u32 table) {
    struct holding *holding = entry(&holdings, sliver_of(holder));
    return holding && (__s64)holding->places[table] > 0 ? holding->places[table] : 0;
}

INLINE void count_place(__u32 holder, __u32 table, __s64 change) {
    struct holding *holding = entry(&holdings, sliver_of(holder));
    if (holding) atomic_add(&holding->places[table], change);
}

// The best place to take has the highest rating: by its vacancy, then by what its owner holds, then by its age.
INLINE __u64 rating(const struct lease *lease, struct terms_of_lease terms, __u64 held_by_taker, __u64 now) {
    const struct owner *owner = entry(&owners, sliver_of(lease->holder));
    __u64 needed_until = lease->needed_until + (owner ? owner->longest_delay_ms * MILLISECOND : 0);
    if (now > needed_until + terms.grace) return (__u64)FREE << VACANCY_SHIFT;
    __u64 held = places_held(lease->holder, terms.table);
    bool is_hog = held > terms.places / HOGS_SHARE;
    __u64 vacancy = is_hog ? UNNEEDED_BY_HOG : UNNEEDED;
    if (now <= needed_until) {
        if (held < held_by_taker) return PROTECTED;
        vacancy = is_hog ? NEEDED_BY_HOG : NEEDED;
    }
    __u64 age = (now + ((__u64)1 << (HOLDING_SHIFT + AGE_SHIFT - 1)) - lease->needed_until) >> AGE_SHIFT;
    return vacancy << VACANCY_SHIFT | held << HOLDING_SHIFT | age;
}

INLINE void note_forgotten(struct packet *packet, const struct flow *flow, __u32 holder, __u32 directions) {
    struct forgotten *forgotten = current_forgotten();
    __u64 count = packet->forgotten;
    OPAQUE(count);
    if (!forgotten || count >= MOST_FORGOTTEN || sliver_of(holder) == ADMIN) return;
    struct tenant *tenant = &forgotten->tenants[count];
    tenant->flow = *flow;
    tenant->holder = holder;
    tenant->directions = directions;
    packet->forgotten = count + 1;
}

// Counts one on the link that each forgotten entry was for. It spoils the current packet and choice.
GLOBAL int count_forgotten(void) {
    struct packet *packet = current_packet();
    struct choice *choice = current_choice();
    const struct forgotten *forgotten = current_forgotten();
    if (!packet || !choice || !forgotten) return 0;
    __u32 count = packet->forgotten;
    for (__u32 index = 0; index < MOST_FORGOTTEN && index < count; index++) {
        const struct tenant *tenant = &forgotten->tenants[index];
        *packet = (struct packet){};
        packet->flow = tenant->flow;
        packet->has_ports = tenant->flow.protocol == TCP || tenant->flow.protocol == UDP;
        if ((tenant->directions & FOR_INBOUND && holder_wants(choice, tenant->holder, true)) ||
            (tenant->directions & FOR_OUTBOUND && holder_wants(choice, tenant->holder, false)))
            count_miss(FORGOTTEN, 1);
    }
    return 0;
}

// Defines the map `name`, and `keep_in_name`, by which the current packet writes an entry of it.
//
// The loader makes the map larger than its places. So the kernel evicts only entries that a race has left without one.
#define SHARED_TABLE(name, table, size, grace, key_type, value_type)                                                   \
    MAP(name, LRU_HASH, size, 0, key_type, value_type);                                                                \
    struct place_in_##name {                                                                                           \
        struct tenant tenant;                                                                                          \
        key_type key;                                                                                                  \
    };                                                                                                                 \
    MAP(name##_places, ARRAY, size, 0, __u32, struct place_in_##name);                                                 \
                                                                                                                       \
    /* The entry may have been deleted, or written anew in another place. */                                           \
    INLINE const struct lease *lease_in_##name(const struct place_in_##name *place, __u32 number) {                    \
        const struct lease *lease =                                                                                    \
            place && place->tenant.directions ? bpf_map_lookup_elem(&name, &place->key) : NULL;                        \
        return lease && lease->place == number ? lease : NULL;                                                         \
    }                                                                                                                  \
                                                                                                                       \
    GLOBAL __u64 rate_in_##name(__u32 number, __u64 held_by_taker, __u64 now) {                                        \
        const struct lease *lease = lease_in_##name(entry(&name##_places, number), number);                            \
        if (!lease) return (__u64)FREE << VACANCY_SHIFT;                                                               \
        return rating(lease, (struct terms_of_lease){table, size, grace}, held_by_taker, now);                         \
    }                                                                                                                  \
                                                                                                                       \
    /* Returns the place's vacancy, shifted, and its number. */                                                        \
    INLINE __u64 draw_in_##name(__u32 holder) {                                                                        \
        __u64 held = places_held(holder, table), now = bpf_ktime_get_ns(), best = PROTECTED;                           \
        __u32 best_number = 0;                                                                                         \
        for (int draw = 0; draw < DRAWS && best >> VACANCY_SHIFT != FREE; draw++) {                                    \
            __u32 number = bpf_get_prandom_u32() % (size);                                                             \
            __u64 rated = rate_in_##name(number, held, now);                                                           \
            if (rated > best) best = rated, best_number = number;                                                      \
        }                                                                                                              \
        return best >> VACANCY_SHIFT << VACANCY_SHIFT | best_number;                                                   \
    }                                                                                                                  \
                                                                                                                       \
    INLINE bool take_place_in_##name(struct packet *packet, const key_type *key, struct lease *lease,                  \
                                     __u32 directions) {                                                               \
        __u64 drawn = draw_in_##name(lease->holder), vacancy = drawn >> VACANCY_SHIFT;                                 \
        lease->place = drawn;                                                                                          \
        struct place_in_##name *place = entry(&name##_places, lease->place);                                           \
        if (!place || vacancy == PROTECTED) return false;                                                              \
        struct tenant *tenant = &place->tenant;                                                                        \
        if (vacancy == NEEDED || vacancy == NEEDED_BY_HOG)                                                             \
            note_forgotten(packet, &tenant->flow, tenant->holder, tenant->directions);                                 \
        if (lease_in_##name(place, lease->place)) bpf_map_delete_elem(&name, &place->key);                             \
        if (tenant->directions) count_place(tenant->holder, table, -1);                                                \
        count_place(lease->holder, table, 1);                                                                          \
        tenant->flow = packet->flow;                                                                                   \
        tenant->holder = lease->holder;                                                                                \
        tenant->directions = directions;                                                                               \
        place->key = *key;                                                                                             \
        return true;                                                                                                   \
    }                                                                                                                  \
                                                                                                                       \
    INLINE void keep_in_##name(struct packet *packet, const key_type *key, value_type *value, __u32 directions) {      \
        const struct lease *old = bpf_map_lookup_elem(&name, key);                                                     \
        if (old && old->holder == value->lease.holder) {                                                               \
            value->lease.place = old->place;                                                                           \
        } else if (!take_place_in_##name(packet, key, &value->lease, directions)) {                                    \
            bpf_map_delete_elem(&name, key);                                                                           \
            return note_forgotten(packet, &packet->flow, value->lease.holder, directions);                             \
        }                                                                                                              \
        bpf_map_update_elem(&name, key, value, BPF_ANY);                                                               \
    }
