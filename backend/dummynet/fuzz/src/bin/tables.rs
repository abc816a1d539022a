//! A file that an option cites, read as a delay profile, a distribution and a trace.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let file = String::from_utf8_lossy(input);
    let tables = ["bw 1Mbit/s airtime FILE", "airtime FILE", "delay 100 jitter 5 distribution FILE"];
    for options in tables.into_iter().chain(["trace FILE", "trace FILE trace-side uplink trace-offset 1s delay 1"]) {
        dummynet_fuzz::check_link_options(&options.split(' ').collect::<Vec<_>>(), &file);
    }
});
