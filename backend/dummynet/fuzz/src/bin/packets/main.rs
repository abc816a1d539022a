//! A packet's path through the daemon's own header code, which is included by path because the daemon is no library.
//!
//! The input is one byte of flags, four 16-bit numbers (see [`Circumstances`]), and the IP packet.

#![no_main]

// The included file marks one type for aya, which is not worth compiling for that.
extern crate self as aya;
/// # Safety
/// Nothing relies on it.
#[allow(dead_code)]
unsafe trait Pod {}

mod classifier;

#[allow(dead_code)]
#[path = "../../../../daemon/src/kernel"]
mod kernel {
    pub(crate) mod abi;
}

#[allow(dead_code)]
#[path = "../../../../daemon/src/packets/core"]
mod packets {
    mod changes;
    #[path = "../../../../fuzz/src/bin/packets/check.rs"]
    pub(crate) mod check;
    mod checksum;
    mod frame;
    mod prefetch;
}

/// What the kernel and the link's options add to a packet's bytes.
struct Circumstances {
    has_ethernet_header: bool,
    unfinished_checksum: bool,
    marked: bool,
    gso_size: u16,
    mtu: u16,
    flipped: u16,
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((head, ip)) = input.split_first_chunk::<9>() else { return };
    let [gso_size, mtu, flipped, zeros] = [1, 3, 5, 7].map(|at| u16::from_be_bytes([head[at], head[at + 1]]));
    let [has_ethernet_header, unfinished_checksum, marked, is_big] = [1, 2, 4, 8].map(|bit| head[0] & bit != 0);
    let given =
        Circumstances { has_ethernet_header, unfinished_checksum, marked, gso_size, mtu: mtu.max(256), flipped };

    // Zeros at the end make large packets of small inputs.
    let zeros = usize::from(zeros) + if is_big { 1 << 16 } else { 0 };
    let taken = [&vec![0; if has_ethernet_header { 14 } else { 0 }], ip, &vec![0; zeros]].concat();
    if let Some(record) = classifier::record_of(&taken, &given) {
        packets::check::check_frame(&record, &taken, &given);
    }
});
