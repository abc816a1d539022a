//! A file that an option cites, read as a delay profile and as a distribution.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let file = String::from_utf8_lossy(input);
    for options in ["bw 1Mbit/s airtime FILE", "airtime FILE", "delay 100 jitter 5 distribution FILE"] {
        dummynet_fuzz::check_link_options(&options.split(' ').collect::<Vec<_>>(), &file);
    }
});
