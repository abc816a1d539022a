//! A sliver's words for one side of a link. Only a blank parts them, since a word may hold anything else.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let line = String::from_utf8_lossy(input);
    dummynet_fuzz::check_link_options(&line.split(' ').collect::<Vec<_>>(), "1 2 4 8");
});
