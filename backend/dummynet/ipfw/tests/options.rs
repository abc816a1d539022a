//! Link options as users write them.

use ipfw::{options_text, parse_link_options};

fn read(line: &str) -> Result<String, String> {
    let words: Vec<_> = line.split(' ').collect();
    parse_link_options(&words).map(|config| options_text(&config)).map_err(|refusal| refusal.message)
}

#[test]
fn spellings_mean_what_they_say() {
    let table = [
        ("bw 1.5Mbit/s", "bw 1.5Mbit/s"),
        ("bw 1mbit", "bw 1Mbit/s"),
        ("bw 1Mbps", "bw 1Mbit/s"),
        ("bw 1mbps", "bw 1Mbit/s"),
        ("bw 1MBit/s", "bw 1Mbit/s"),
        ("BW 1MBIT/S", "bw 1Mbit/s"),
        ("bw 1Mb", "bw 1Mbit/s"),
        ("bw 1M", "bw 1Mbit/s"),
        ("bw 1MB", "bw 8Mbit/s"),
        ("bw 1MBps", "bw 8Mbit/s"),
        ("bw 125KByte/s", "bw 1Mbit/s"),
        ("bw 1Kibit/s", "bw 1.024Kbit/s"),
        ("bandwidth 512kbit/s", "bw 512Kbit/s"),
        ("bw 40Gbit/s", "bw 40Gbit/s"),
        ("bw 5000Mbit/s", "bw 5Gbit/s"),
        ("bw 0.12500000Mbit/s", "bw 125Kbit/s"),
        ("bw 0.33333333Mbit/s", "bw 333.333Kbit/s"),
        ("bw 1e6bit/s", "bw 1Mbit/s"),
        ("bw 100bit/s", "bw 100bit/s"),
        ("bw 1Mbit/s bw unlimited", ""),
        ("bw 0", ""),
        ("delay 0.5ms", "delay 0.5ms"),
        ("delay .5", "delay 0.5ms"),
        ("delay 1s", "delay 1000ms"),
        ("delay 010", "delay 10ms"),
        ("delay 250us", "delay 0.25ms"),
        ("delay 250\u{b5}s", "delay 0.25ms"),
        ("plr 0.1%", "plr 0.001"),
        ("plr 1e-05", "plr 0.00001"),
        ("plr 1.00000000", "plr 1"),
        ("queue 1000", "queue 1000"),
        ("queue 3000B", "queue 3000B"),
        ("queue 3000bytes", "queue 3000B"),
        ("queue 64Kbytes", "queue 65536B"),
        ("queue 1.5MB", "queue 1572864B"),
        ("burst 3000", "burst 3000B"),
        ("burst 2K", "burst 2048B"),
        ("noerror mtu 1500 droptail", ""),
        (
            "seed 18446744073709551615 mtu 9000 delay 1 bw 2Mbit/s",
            "bw 2Mbit/s delay 1ms mtu 9000 seed 18446744073709551615",
        ),
    ];
    for (written, canonical) in table {
        assert_eq!(read(written).as_deref(), Ok(canonical), "{written}");
        if !canonical.is_empty() {
            assert_eq!(read(canonical).as_deref(), Ok(canonical));
        }
    }
}

#[test]
fn a_refusal_names_the_word_the_cause_and_the_remedy() {
    let table = [
        ("bw 100", "bw 100: a rate needs a unit; write 100Mbit/s, 100Kbit/s or 100bit/s"),
        ("bw 1 Mbit/s", "bw 1: the unit stands apart; write bw 1Mbit/s"),
        ("delay 1 s", "delay 1: the unit stands apart; write delay 1s"),
        ("bw 1MBPS", "bw 1MBPS: in capitals that may be bits or bytes; write 1Mbit/s or 1MByte/s"),
        ("bw 1Mbaud", "bw 1Mbaud: Mbaud is not a unit of rate; write 1Mbit/s or 1MByte/s"),
        ("bw 1,5Mbit/s", "bw 1,5Mbit/s: a comma is ambiguous"),
        ("bw 0.1bit/s", "bw 0.1bit/s: that is below the lowest rate"),
        ("bw 1e99Gbit/s", "bw 1e99Gbit/s: that is above the highest rate"),
        ("bw 1.2.3Mbit/s", "bw 1.2.3Mbit/s: expected a number"),
        ("bw", "bw: the value is missing; write, for example, bw 1.5Mbit/s"),
        ("bw delay 5", "bw: the value is missing"),
        ("delay -5ms", "delay -5ms: it cannot be negative"),
        ("delay 5m", "delay 5m: m is not a unit of time; write 5us, 5ms or 5s"),
        ("delay 3601s", "delay 3601s: that is above the longest time"),
        ("delay nan", "delay nan: expected a number"),
        ("plr 5", "plr 5: a probability is at most 1; write 5% or 0.05"),
        ("plr 101%", "plr 101%: a probability is at most 1; write 100% or less"),
        ("plr 1e-12", "plr 1e-12: that is below the lowest probability"),
        ("queue 0", "queue 0: dummynet reads that as 50 packets"),
        ("queue 1.5", "queue 1.5: write a whole number of packets"),
        ("queue 64kb", "queue 64kb: a small b may be bits or bytes; write 64KB"),
        ("burst 1Mbit", "burst 1Mbit: Mbit is not a unit of size"),
        ("mtu 68", "mtu 68: write a size from 256 to 65535"),
        ("seed -1", "seed -1: write a whole number"),
        ("dealy 5", "dealy: unknown option; write delay"),
        ("loss 1%", "loss: unknown option; write plr"),
        ("bw=1Mbit/s", "bw=1Mbit/s: unknown option; write two words: bw 1Mbit/s"),
        ("pipe 10002", "pipe: unknown option"),
        ("sched 1", "sched: unknown option"),
        ("profile /etc/shadow", "profile: unknown option"),
        ("\u{1b}[2J\n", "\\u{1b}[2J\\n: unknown option"),
    ];
    for (written, expected) in table {
        let message = read(written).unwrap_err();
        assert!(message.starts_with(expected), "{written}: {message}");
    }
}

#[test]
fn long_input_gets_a_short_refusal() {
    for line in ["seed 1 ".repeat(200), format!("bw {}", "9".repeat(100_000)), "\u{e9}".repeat(100_000)] {
        assert!(read(&line).unwrap_err().len() < 250);
    }
}
