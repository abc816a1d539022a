//! A bump in the wire: `END END [OPTIONS] [IN OPTIONS] [OUT OPTIONS]`, or `END END SHARED OPTIONS`.

use std::fmt;
use std::ops::RangeInclusive;

use dummynet_model::PipeConfig;

use crate::options::parse_options;
use crate::refusal::shown;
use crate::units::Dialect;
use crate::words::Words;
use crate::{Files, Refusal, Status, fields, options_text};

pub const VLANS: RangeInclusive<u32> = 1..=4094;
/// The first sixteen are reserved.
pub const LABELS: RangeInclusive<u32> = 16..=(1 << 20) - 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tag {
    /// Every frame that no other wire takes.
    Whole,
    Vlan(u32),
    Mpls(u32),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WireEnd {
    pub interface: String,
    pub tag: Tag,
    /// Where MPLS frames that leave here are sent.
    pub next_hop: Option<[u8; 6]>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wire {
    pub ends: [WireEnd; 2],
    /// For what comes from each end, so OUT and then IN; or one for both.
    pub pipes: Vec<PipeConfig>,
}

impl Wire {
    pub(crate) fn parse(words: &mut Words, files: &Files) -> Result<Self, Refusal> {
        let ends = [WireEnd::parse(words)?, WireEnd::parse(words)?];
        let [one, other] = &ends;
        if (&one.interface, one.tag) == (&other.interface, other.tag) {
            return Err(
                Status::BadValue.because(format!("{one}: both ends are the same; name another interface or tag"))
            );
        }
        if matches!(one.tag, Tag::Mpls(_)) != matches!(other.tag, Tag::Mpls(_)) {
            return Err(Status::BadValue.because("a label can only be swapped for another; give both ends one"));
        }
        let (mut sides, mut is_for) = ([Vec::new(), Vec::new()], [true; 2]);
        let is_shared = words.accept("SHARED") || words.accept("shared");
        for word in words {
            match word.to_ascii_lowercase().as_str() {
                side @ ("in" | "out") if !is_shared => is_for = [side == "out", side == "in"],
                "in" | "out" | "shared" => {
                    let remedy = "write SHARED once, straight after the two ends, and without IN or OUT";
                    return Err(Status::BadValue.because(format!("{word}: {remedy}")));
                }
                _ => sides.iter_mut().zip(is_for).filter(|side| side.1).for_each(|(side, _)| side.push(word)),
            }
        }
        let read = |(mut side, way): (Vec<&str>, &str)| {
            if !is_shared && side.iter().any(|word| word.eq_ignore_ascii_case("trace")) {
                side.splice(..0, ["trace-side", if way == "OUT" { "uplink" } else { "downlink" }]);
            }
            parse_options(&mut Words::new(&side), Dialect::Ipfw, files)
        };
        let pipes = sides.into_iter().zip(["OUT", "IN"]).take(if is_shared { 1 } else { 2 }).map(read);
        Ok(Self { ends, pipes: pipes.collect::<Result<_, _>>()? })
    }

    pub fn side_name(&self, side: usize) -> &'static str {
        if self.pipes.len() == 1 { "SHARED" } else { ["OUT", "IN"][side] }
    }
}

/// It reads back as the same.
impl fmt::Display for Wire {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} {}", self.ends[0], self.ends[1])?;
        let mut sides = self.pipes.iter().enumerate().rev();
        sides.try_for_each(|(side, config)| {
            out.write_str(format!(" {} {}", self.side_name(side), options_text(config)).trim_end())
        })
    }
}

impl WireEnd {
    fn parse(words: &mut Words) -> Result<Self, Refusal> {
        let interface = words.require("an interface for each end")?;
        if !fields::is_interface_name(interface) {
            return Err(Status::BadValue.because(format!("{}: expected an interface's name", shown(interface))));
        }
        let mut end = Self { interface: interface.into(), tag: Tag::Whole, next_hop: None };
        if words.accept("vlan") {
            end.tag = Tag::Vlan(words.number("a VLAN", VLANS)?);
        } else if words.accept("mpls") {
            end.tag = Tag::Mpls(words.number("a label", LABELS)?);
            end.next_hop =
                words.accept("to").then(|| ethernet_address(words.require("an Ethernet address")?)).transpose()?;
        }
        Ok(end)
    }
}

impl fmt::Display for WireEnd {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.tag {
            Tag::Whole => write!(out, "{}", self.interface),
            Tag::Vlan(id) => write!(out, "{} vlan {id}", self.interface),
            Tag::Mpls(label) => write!(out, "{} mpls {label}", self.interface),
        }?;
        self.next_hop.map_or(Ok(()), |bytes| write!(out, " to {}", bytes.map(|byte| format!("{byte:02x}")).join(":")))
    }
}

/// With colons, hyphens or Cisco's dots.
fn ethernet_address(word: &str) -> Result<[u8; 6], Refusal> {
    let digits =
        Some(word.replace([':', '-', '.'], "")).filter(|digits| digits.len() == 12 && !digits.starts_with('+'));
    let bytes = digits.and_then(|digits| u64::from_str_radix(&digits, 16).ok()?.to_be_bytes().last_chunk().copied());
    bytes
        .ok_or_else(|| Status::BadValue.because(format!("{}: write an address such as 02:00:00:00:00:01", shown(word))))
}
