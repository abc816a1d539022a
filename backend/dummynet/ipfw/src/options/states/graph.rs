//! `state NAME`, each followed by its `link`, `dwell` and `next` lines.

use std::collections::HashMap;

use dummynet_model::trace::{Dwell, LEAST_DWELL, Node};
use dummynet_model::{Nanos, Probability};

use super::{Line, Settings, side_of};
use crate::options::require;
use crate::refusal::shown;
use crate::units;

const MAX_NAME_CHARACTERS: usize = 40;

pub(super) fn read(lines: &[Line], settings: &mut Settings) -> Result<Vec<Node>, String> {
    let blocks: Vec<_> = lines.chunk_by(|_, next| !next.starts("state")).collect();
    let mut places = HashMap::new();
    for (place, block) in blocks.iter().enumerate() {
        let name = name_of(&block[0])?;
        if places.insert(name, place).is_some() {
            return Err(block[0].blame(format!("there is a state {name} already; give this one another name")));
        }
    }
    let nodes = blocks.iter().enumerate().map(|(place, block)| node(block, place, &places, settings));
    let nodes = nodes.collect::<Result<Vec<_>, _>>()?;
    match first_unreachable(&nodes) {
        Some(place) => Err(blocks[place][0].blame("no way leads here from the first state; name it after a next")),
        None => Ok(nodes),
    }
}

fn name_of<'a>(line: &Line<'a>) -> Result<&'a str, String> {
    let is_name = |name: &&str| {
        name.starts_with(char::is_alphabetic)
            && name.chars().all(|letter| letter.is_alphanumeric() || "._-+".contains(letter))
            && name.chars().count() <= MAX_NAME_CHARACTERS
            && side_of(name).is_none()
    };
    line.words.get(1).copied().filter(is_name).ok_or_else(|| {
        line.blame(format!("name the state in up to {MAX_NAME_CHARACTERS} letters and digits, as in: state tunnel"))
    })
}

fn node(block: &[Line], place: usize, places: &HashMap<&str, usize>, settings: &mut Settings) -> Result<Node, String> {
    let (head, mut config) = (&block[0], settings.base.clone());
    let (mut dwell, mut arcs) = (None, None);
    settings.apply(&mut config, head, &head.words[2..])?;
    for line in &block[1..] {
        let (keyword, rest) = (line.words[0].to_ascii_lowercase(), &line.words[1..]);
        match keyword.as_str() {
            "link" => settings.apply(&mut config, line, rest)?,
            "dwell" if dwell.is_none() => dwell = Some(read_dwell(rest).map_err(|cause| line.blame(cause))?),
            "next" if arcs.is_none() => arcs = Some(read_arcs(rest, places).map_err(|cause| line.blame(cause))?),
            "dwell" | "next" => return Err(line.blame(format!("the state has a {keyword} already; keep one"))),
            _ => return Err(line.blame(format!("{}: a line starts with state, link, dwell or next", shown(&keyword)))),
        }
    }
    Ok(Node {
        name: head.words[1].into(),
        setting: settings.place_of(&config, head)?,
        dwell: dwell.ok_or_else(|| head.blame("the state does not say how long it lasts; add a line: dwell 10s"))?,
        arcs: arcs.unwrap_or_else(|| vec![((place + 1) % places.len(), 1)]),
    })
}

fn read_dwell(words: &[&str]) -> Result<Dwell, String> {
    const FORMS: &str = "after dwell write 10s, exponential 10s, uniform 5s 15s, normal 10s 2s, \
                         curve 0 1s 0.9 10s 1 60s, or forever";
    let kind = words.first().ok_or(FORMS)?.to_ascii_lowercase();
    Ok(match (kind.as_str(), &words[1..]) {
        ("forever", []) => Dwell::ForEver,
        ("exponential", [mean]) => Dwell::Exponential { mean: stay(mean)? },
        ("normal", [mean, deviation]) => Dwell::Normal { mean: stay(mean)?, deviation: time(deviation)? },
        ("uniform", &[least, most]) => curve(&["0", least, "1", most])?,
        ("curve", points) if points.len() >= 4 && points.len().is_multiple_of(2) => curve(points)?,
        (fixed, []) if !fixed.starts_with(char::is_alphabetic) => Dwell::Fixed(stay(words[0])?),
        _ => return Err(FORMS.into()),
    })
}

fn time(word: &str) -> Result<Nanos, String> {
    units::long_time(word).map_err(|cause| format!("{}: {cause}", shown(word)))
}

fn stay(word: &str) -> Result<Nanos, String> {
    Some(time(word)?).filter(|&time| time >= LEAST_DWELL).ok_or(format!("{}: a state lasts 1ms at least", shown(word)))
}

fn chance(word: &str) -> Result<Probability, String> {
    units::probability(word).map_err(|cause| format!("{}: {cause}", shown(word)))
}

fn curve(words: &[&str]) -> Result<Dwell, String> {
    let points = words.chunks(2).map(|pair| Ok((chance(pair[0])?, time(pair[1])?)));
    let points = points.collect::<Result<Vec<_>, String>>()?;
    let ends = (points[0].0, points[points.len() - 1].0);
    require(ends == (Probability::NEVER, Probability::ALWAYS), "a curve's probabilities go from 0 to 1; add its ends")?;
    require(
        points.is_sorted_by(|a, b| a.0 <= b.0 && a.1 <= b.1),
        "a time or a probability falls; put the least first",
    )?;
    Ok(Dwell::Curve(points))
}

/// Names alone are equally likely.
fn read_arcs(words: &[&str], places: &HashMap<&str, usize>) -> Result<Vec<(usize, u64)>, String> {
    const FORMS: &str = "after next write states, each with its chance, as in: next tunnel 30% open 70%";
    let place =
        |name: &str| places.get(name).copied().ok_or_else(|| format!("there is no state {}; {FORMS}", shown(name)));
    if !words.is_empty() && words.iter().all(|word| word.starts_with(char::is_alphabetic)) {
        return words.iter().map(|name| Ok((place(name)?, 1))).collect();
    }
    require(!words.is_empty() && words.len().is_multiple_of(2), FORMS)?;
    let arcs = words.chunks(2).map(|pair| Ok((place(pair[0])?, chance(pair[1].trim_end_matches(','))?.billionths())));
    let mut arcs = arcs.collect::<Result<Vec<_>, String>>()?;
    arcs.retain(|arc| arc.1 > 0);
    // Three thirds may be written as 33%.
    match arcs.iter().map(|arc| arc.1).sum::<u64>() {
        sum if sum.abs_diff(Probability::SCALE) <= Probability::SCALE / 100 => Ok(arcs),
        sum => Err(format!("the chances add up to {}%; make that 100%", sum as f64 / 1e7)),
    }
}

fn first_unreachable(nodes: &[Node]) -> Option<usize> {
    let (mut is_reached, mut open) = (vec![false; nodes.len()], vec![0]);
    while let Some(place) = open.pop() {
        if !std::mem::replace(&mut is_reached[place], true) && nodes[place].dwell != Dwell::ForEver {
            open.extend(nodes[place].arcs.iter().map(|arc| arc.0));
        }
    }
    is_reached.iter().position(|is_reached| !is_reached)
}
