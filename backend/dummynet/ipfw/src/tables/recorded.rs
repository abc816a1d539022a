//! The description of a recording, as the client writes it. The entries themselves are in a file named by their hash.

use std::collections::BTreeMap;

use dummynet_model::trace::{Kind, Recorded, Side};
use dummynet_model::{Nanos, Probability};
use serde::{Deserialize, Serialize};

use crate::units::{MAX_DELAY, MAX_RATE};

const FORMAT: &str = "netconfig-trace";
const VERSION: u32 = 1;
pub(crate) const TWO_SIDES: &str = "the trace has two directions; add trace-side downlink or trace-side uplink";

#[derive(Serialize, Deserialize)]
struct Description {
    format: String,
    version: u32,
    kind: Kind,
    sides: BTreeMap<String, Figures>,
}

#[derive(Serialize, Deserialize)]
struct Figures {
    sha256: String,
    entries: u64,
    length_ns: Nanos,
    rate_bps: Option<u64>,
    delay_ns: Option<Nanos>,
    least_delay_ns: Nanos,
    loss: Option<f64>,
}

pub(crate) fn is_description(text: &str) -> bool {
    text.trim_start_matches(['\u{feff}', ' ', '\t', '\r', '\n']).starts_with('{')
}

/// Returns the canonical text, which has only the side that is played.
pub(crate) fn parse(text: &str, side: Option<Side>) -> Result<(String, Recorded), String> {
    const REMEDY: &str = "it is not a trace's description; write it again with netconfig trace convert";
    let mut whole: Description = serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|_| REMEDY)?;
    if whole.format == FORMAT && whole.version > VERSION {
        return Err(format!("it is of version {}, and this release reads {VERSION}; upgrade netconfig", whole.version));
    }
    let name = match side {
        _ if whole.sides.contains_key("both") => "both",
        Some(Side::Downlink) => "downlink",
        Some(Side::Uplink) => "uplink",
        None => return Err(TWO_SIDES.into()),
    };
    let figures = whole.sides.remove(name).filter(|figures| whole.format == FORMAT && is_sound(whole.kind, figures));
    let Figures { sha256, entries, length_ns, rate_bps, delay_ns, least_delay_ns, loss } = figures.ok_or(REMEDY)?;
    let loss = loss.and_then(|loss| Probability::from_billionths((loss * Probability::SCALE as f64).round() as u64));
    let recorded = Recorded {
        kind: whole.kind,
        hash: sha256.clone(),
        entries,
        length: length_ns,
        rate: rate_bps,
        delay: delay_ns,
        least_delay: least_delay_ns,
        loss,
    };
    let loss = loss.map(Probability::as_f64);
    let figures = Figures { sha256, entries, length_ns, rate_bps, delay_ns, least_delay_ns, loss };
    whole.sides = BTreeMap::from([("both".into(), figures)]);
    Ok((serde_json::to_string(&whole).map_err(|_| REMEDY)?, recorded))
}

fn is_sound(kind: Kind, figures: &Figures) -> bool {
    let Figures { sha256, entries, length_ns, rate_bps, delay_ns, least_delay_ns, loss } = figures;
    let (most_entries, has_its_figures) = match kind {
        Kind::Deliveries => (1 << 24, rate_bps.is_some() && delay_ns.is_none() && loss.is_none() && *length_ns > 0),
        Kind::Series => (1 << 22, *length_ns > 0),
        Kind::Actions => (1 << 32, rate_bps.is_none() && *length_ns == 0),
    };
    // The hash becomes a file's name.
    let is_hash = sha256.len() == 64 && sha256.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'));
    is_hash
        && has_its_figures
        && (1..=most_entries).contains(entries)
        && rate_bps.is_none_or(|rate| rate <= MAX_RATE)
        && (*least_delay_ns..=MAX_DELAY).contains(&delay_ns.unwrap_or(0))
        && loss.is_none_or(|loss| (0.0..=1.0).contains(&loss))
}
