//! `at TIME [for TIME] OPTIONS`, and `at TIME end`. A line changes what it names, and the rest stays.

use dummynet_model::trace::{Dwell, LEAST_DWELL, Node};
use dummynet_model::{Nanos, PipeConfig};

use super::{Line, Settings};
use crate::refusal::shown;
use crate::units;

const FORMS: &str = "write lines such as: at 5s bw 2Mbit/s, at 10s for 2s down, or at 60s end";

struct Step<'a> {
    from: Nanos,
    name: String,
    config: PipeConfig,
    line: &'a Line<'a>,
}

pub(super) fn read(lines: &[Line], settings: &mut Settings) -> Result<Vec<Node>, String> {
    let (mut name, mut config) = (String::from("start"), settings.base.clone());
    let mut steps = vec![Step { from: 0, name: name.clone(), config: config.clone(), line: &lines[0] }];
    let mut end = None;
    for line in lines {
        let (from, span, words) = split(line).map_err(|cause| line.blame(cause))?;
        let last = &steps[steps.len() - 1];
        if end.is_some() {
            return Err(line.blame("the timeline has ended; put the end last"));
        }
        if from < last.from || (last.from + 1..last.from + LEAST_DWELL).contains(&from) {
            let earliest = units::long_time_text(last.from);
            let cause =
                format!("line {} takes until {earliest}; write that time, or 1ms or more later", last.line.number);
            return Err(line.blame(cause));
        }
        if from == last.from && (from > 0 || !is_end(words)) {
            steps.pop();
        }
        if is_end(words) {
            end = Some(Some(from).filter(|&end| end > 0 && span.is_none()).ok_or_else(|| line.blame(FORMS))?);
            continue;
        }
        let (mut changed, ours) = (config.clone(), settings.ours(words));
        settings.apply(&mut changed, line, words)?;
        let new_name = if ours.is_empty() { name.clone() } else { shown(&ours.join(" ")) };
        steps.push(Step { from, name: new_name.clone(), config: changed.clone(), line });
        match span {
            Some(span) => steps.push(Step { from: from + span, name: name.clone(), config: config.clone(), line }),
            None => (name, config) = (new_name, changed),
        }
    }
    let node = |(place, step): (usize, &Step)| {
        let until = steps.get(place + 1).map(|next| next.from).or(end);
        Ok(Node {
            name: step.name.clone(),
            setting: settings.place_of(&step.config, step.line)?,
            dwell: until.map_or(Dwell::ForEver, |until| Dwell::Fixed(until - step.from)),
            arcs: vec![((place + 1) % steps.len(), 1)],
        })
    };
    steps.iter().enumerate().map(node).collect()
}

fn is_end(words: &[&str]) -> bool {
    matches!(words, [word] if word.eq_ignore_ascii_case("end"))
}

/// When, for how long, and what.
fn split<'a>(line: &'a Line) -> Result<(Nanos, Option<Nanos>, &'a [&'a str]), String> {
    let time = |word: &str| units::long_time(word).map_err(|cause| format!("{}: {cause}", shown(word)));
    match &line.words[..] {
        _ if !line.starts("at") => Err(FORMS.into()),
        [_, from, word, span, words @ ..] if word.eq_ignore_ascii_case("for") && !words.is_empty() => {
            let span = Some(time(span)?).filter(|&span| span >= LEAST_DWELL).ok_or("a change lasts 1ms at least")?;
            Ok((time(from)?, Some(span), words))
        }
        [_, from, words @ ..] if !words.is_empty() && !words.iter().any(|word| word.eq_ignore_ascii_case("for")) => {
            Ok((time(from)?, None, words))
        }
        _ => Err(FORMS.into()),
    }
}
