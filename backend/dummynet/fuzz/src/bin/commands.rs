//! One line of the ipfw language.

#![no_main]

use dummynet_fuzz::check_refusal;
use ipfw::{Command, Files, NumericOnly, Verb};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let files = Files::default();
    match Command::parse(&String::from_utf8_lossy(input), &NumericOnly, &files) {
        Ok(Command::Dummynet(part, Verb::Config(_, shaping))) => check_reads_back(
            &format!("{} 1 config {}", part.name(), shaping.text()),
            &Command::Dummynet(part, Verb::Config(1, shaping)),
        ),
        Ok(Command::Wire(Verb::Config(_, wire))) => {
            check_reads_back(&format!("wire 1 config {wire}"), &Command::Wire(Verb::Config(1, wire)))
        }
        Ok(command) => command.numeric().into_iter().for_each(|text| check_reads_back(&text, &command)),
        Err(refusal) => check_refusal(&refusal),
    }
});

fn check_reads_back(text: &str, command: &Command) {
    let again = Command::parse(text, &NumericOnly, &Files::default());
    assert_eq!(&again.unwrap_or_else(|refusal| panic!("{text}: {}", refusal.message)), command, "{text}");
}
