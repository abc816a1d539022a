//! One line of the ipfw language.

#![no_main]

use dummynet_fuzz::{check_config, check_refusal};
use dummynet_model::rule::Rule;
use ipfw::{Command, Files, NumericOnly, RuleText};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let files = Files::default();
    match Command::parse(&String::from_utf8_lossy(input), &NumericOnly, &files) {
        Ok(Command::Add { rule, .. }) => check_rule(rule),
        Ok(Command::PipeConfig(_, config)) => check_config(&config, &files),
        Ok(_) => {}
        Err(refusal) => check_refusal(&refusal),
    }
});

fn check_rule(rule: Rule) {
    let text = format!("add 1 {}", RuleText(&rule));
    let again = Command::parse(&text, &NumericOnly, &Files::default());
    let again = again.unwrap_or_else(|refusal| panic!("{text}: {}", refusal.message));
    assert_eq!(again, Command::Add { number: Some(1), rule }, "{text}");
}
