// What the classifier uses of the kernel: helpers, and fields that no helper gives.
#pragma once

#include <linux/bpf.h>
#include <linux/pkt_cls.h>
#include <stdbool.h>
#include <stddef.h>

#define SEC(name) __attribute__((section(name), used))
#define INLINE static inline __attribute__((always_inline))
// The verifier checks a global function once, not once for each path that calls it. Linux 5.10 lets it take only
// numbers and the context, so it finds the rest in `PER_CPU` variables.
#define GLOBAL __attribute__((noinline))
#define ONCE(place) (*(volatile __typeof__(place) *)&(place))
// Makes the compiler forget what it knows of a value, so that it keeps a check which an older verifier needs to see.
#define OPAQUE(value) asm volatile("" : "+r"(value))
#define HELPER(result, name, ...) static result (*const bpf_##name)(__VA_ARGS__) = (void *)BPF_FUNC_##name

#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
#define NET16(value) __builtin_bswap16(value)
#define NET32(value) __builtin_bswap32(value)
#define NET64(value) __builtin_bswap64(value)
#else
#error "only little-endian machines are supported"
#endif

HELPER(void *, map_lookup_elem, void *, const void *);
HELPER(long, map_update_elem, void *, const void *, const void *, __u64);
HELPER(long, map_delete_elem, void *, const void *);
HELPER(long, skb_load_bytes, const void *, __u32, void *, __u32);
HELPER(long, skb_load_bytes_relative, const void *, __u32, void *, __u32, __u32);
HELPER(long, skb_store_bytes, void *, __u32, const void *, __u32, __u64);
HELPER(long, skb_change_type, void *, __u32);
HELPER(long, skb_vlan_pop, void *);
HELPER(long, skb_vlan_push, void *, __u16, __u16);
HELPER(long, probe_read_kernel, void *, __u32, const void *);
HELPER(long, redirect, __u32, __u64);
HELPER(long, redirect_neigh, __u32, void *, int, __u64);
HELPER(__u64, get_socket_cookie, void *);
HELPER(__u64, ktime_get_ns, void);
HELPER(__u64, jiffies64, void);
HELPER(__u32, get_prandom_u32, void);
HELPER(__u32, get_smp_processor_id, void);
HELPER(struct bpf_sock *, sk_fullsock, struct bpf_sock *);
HELPER(struct bpf_sock *, get_listener_sock, struct bpf_sock *);
HELPER(struct bpf_sock *, sk_lookup_tcp, void *, struct bpf_sock_tuple *, __u32, __u64, __u64);
HELPER(struct bpf_sock *, sk_lookup_udp, void *, struct bpf_sock_tuple *, __u32, __u64, __u64);
HELPER(long, sk_assign, void *, void *, __u64);
HELPER(long, sk_release, void *);
HELPER(void *, ringbuf_reserve, void *, __u64, __u64);
HELPER(void, ringbuf_submit, void *, __u64);
HELPER(void, ringbuf_discard, void *, __u64);
HELPER(__u64, ringbuf_query, void *, __u64);

// The compiler's own atomic addition also fetches, which Linux 5.10 lacks, and arm64 until 5.18. This one is no
// barrier.
INLINE void atomic_add(__u64 *counter, __u64 amount) {
    asm volatile("lock *(u64 *)(%0 + 0) += %1" : : "r"(counter), "r"(amount) : "memory");
}

enum { ETHER_IPV4 = 0x0800, ETHER_ARP = 0x0806, ETHER_VLAN = 0x8100, ETHER_IPV6 = 0x86dd, ETHER_MPLS = 0x8847 };
enum { ETHERNET_BYTES = 14, LOOPBACK = 1, VLAN_ID = 0xfff };
// The last is this node's own copy of a broadcast or multicast that it sends.
enum { PACKET_HOST, PACKET_BROADCAST, PACKET_MULTICAST, PACKET_OTHERHOST, PACKET_LOOPBACK = 5 };
enum { ICMP = 1, TCP = 6, UDP = 17, ESP = 50, AH = 51, ICMP6 = 58, IPCOMP = 108, ESP_IN_UDP_PORT = 4500 };
enum { AF_INET = 2, AF_INET6 = 10, SOCK_STREAM = 1, SOCK_DGRAM = 2 };
#define MICROSECOND 1000ULL
#define MILLISECOND 1000000ULL
#define SECOND 1000000000ULL

// The loader moves each of these fields to its place in the running kernel (CO-RE).
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct ns_common {
    unsigned int inum;
};
struct nf_hook_ops {
    int priority;
};
struct nf_hook_entry {
    void *hook;
};
struct nf_hook_entries {
    __u16 num_hook_entries;
    struct nf_hook_entry hooks[];
};
struct netns_nf {
    // The first of each is for before routing.
    struct nf_hook_entries *hooks_ipv4[5], *hooks_ipv6[5];
};
struct net {
    struct ns_common ns;
    struct netns_nf nf;
};
struct net_device {
    struct {
        struct net *net;
    } nd_net;
};
struct hlist_node {
    struct hlist_node *next;
};
struct in6_addr {
    union {
        __u8 u6_addr8[16];
    } in6_u;
};
struct sock_common {
    __u32 skc_daddr;
    __u16 skc_dport, skc_num;
    struct in6_addr skc_v6_daddr;
    struct hlist_node skc_node;
    struct {
        struct net *net;
    } skc_net;
};
struct kernfs_node {
    __u64 id;
};
struct cgroup_subsys_state {
    struct cgroup_subsys_state *parent;
};
struct cgroup {
    struct cgroup_subsys_state self;
    struct kernfs_node *kn;
};
struct sock_cgroup_data {
    struct cgroup *cgroup;
    // In its place before Linux 5.15.
    __u64 val;
};
struct cred {
    struct {
        __u32 val;
    } fsgid;
};
struct file {
    struct cred *f_cred;
};
struct socket {
    struct file *file;
};
struct sock {
    struct socket *sk_socket;
    struct sock_cgroup_data sk_cgrp_data;
    struct sock_common __sk_common;
    struct {
        __u32 val;
    } sk_uid;
    __u32 sk_max_ack_backlog, sk_pacing_status;
    unsigned long sk_max_pacing_rate;
};
struct lwtunnel_state {
    __u16 type;
};
struct dst_entry {
    unsigned short flags;
    struct lwtunnel_state *lwtstate;
};
struct skb_shared_info {
    __u8 tx_flags;
};
struct nf_conn {
    unsigned long status;
};
struct sk_buff {
    struct net_device *dev;
    struct sock *sk;
    unsigned long _nfct, _skb_refdst;
    __s64 tstamp;
    __u8 active_extensions;
    __u8 ip_summed : 2, encapsulation : 1, ignore_df : 1, decrypted : 1, offload_fwd_mark : 1;
    __u16 network_header;
    __u32 end;
    unsigned char *head, *data;
};
#pragma clang attribute pop
enum skb_ext_id { SKB_EXT_SEC_PATH };

enum { FIELD_OFFSET = 0, FIELD_SIZE = 1, FIELD_EXISTS = 2, FIELD_LEFT_SHIFT = 4, FIELD_RIGHT_SHIFT = 5 };
#define FIELD(field, question) __builtin_preserve_field_info(field, question)
enum { VARIANT_EXISTS = 0, VARIANT_VALUE = 1 };
#define VARIANT(type, name, question) __builtin_preserve_enum_value(*(__typeof__(type) *)name, question)

// Zero where the read fails.
#define READ(field)                                                                                                    \
    ({                                                                                                                 \
        __typeof__(field) value;                                                                                       \
        bpf_probe_read_kernel(&value, sizeof value, &(field));                                                         \
        value;                                                                                                         \
    })

// A bit field of a structure that has been copied to our own memory. Zero on a kernel that lacks it.
#define BITS(copy, field)                                                                                              \
    (!FIELD((copy)->field, FIELD_EXISTS) ? 0 : ({                                                                      \
        __u64 word = *(__u64 *)((char *)(copy) + FIELD((copy)->field, FIELD_OFFSET));                                  \
        word << FIELD((copy)->field, FIELD_LEFT_SHIFT) >> FIELD((copy)->field, FIELD_RIGHT_SHIFT);                     \
    }))

// The verifier forbids arithmetic on a socket or context pointer, so read it back as a plain number.
INLINE void *plain(void *pointer) { return READ(pointer); }

enum { SOURCE_NAT = 1 << 4, DESTINATION_NAT = 1 << 5 };

// The low bits of a packet's pointer to its connection say which way it goes.
enum { INFO_BITS = 7, FIRST_REPLY = 3 };

INLINE bool is_tracked_reply(struct __sk_buff *skb) {
    struct sk_buff *buffer = plain(skb);
    return FIELD(buffer->_nfct, FIELD_EXISTS) && (READ(buffer->_nfct) & INFO_BITS) == FIRST_REPLY;
}

// Which of this packet's ends connection tracking rewrites.
INLINE __u32 translation(struct __sk_buff *skb) {
    struct sk_buff *buffer = plain(skb);
    if (!FIELD(buffer->_nfct, FIELD_EXISTS)) return 0;
    unsigned long tracked = READ(buffer->_nfct);
    struct nf_conn *connection = (void *)(tracked & ~(unsigned long)INFO_BITS);
    if (!connection || !FIELD(connection->status, FIELD_EXISTS)) return 0;
    __u32 ends = READ(connection->status) & (SOURCE_NAT | DESTINATION_NAT);
    return (tracked & INFO_BITS) < FIRST_REPLY ? ends : (ends & SOURCE_NAT) << 1 | (ends & DESTINATION_NAT) >> 1;
}

INLINE bool is_translated(struct __sk_buff *skb) { return translation(skb); }
