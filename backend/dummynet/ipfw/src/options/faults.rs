//! Loss, duplication and damage.

use dummynet_model::config::{Billionths, BitErrorRate, Chance, GilbertElliott, Loss};
use dummynet_model::{PipeConfig, Probability};

use super::values::{correlation, factor, factor_text, stated_correlation, stated_probability};
use super::{Cause, Context, Setting, require, set};
use crate::number::decimal_text;
use crate::units::{self, Dialect};

pub(super) const SETTINGS: &[Setting] = &[
    Setting::new(
        "loss-burst",
        "4",
        |config, word, _| set(&mut config.loss.burst, factor(word, 1..=1_000_000).map(Some)),
        |config| config.loss.burst.map(factor_text),
    )
    .checked(burst_fits),
    Setting::new(
        "loss-correlation",
        "25%",
        |config, word, _| set(&mut config.loss.chance.correlation, run_correlation(word)),
        |config| stated_correlation(config.loss.chance.correlation),
    )
    .checked(|config| needs(config.loss.chance, "plr")),
    Setting::new(
        "duplicate",
        "1%",
        |config, word, _| read_chance(&mut config.duplicate, word),
        |config| stated_probability(config.duplicate.probability),
    ),
    Setting::new(
        "duplicate-correlation",
        "25%",
        |config, word, _| set(&mut config.duplicate.correlation, run_correlation(word)),
        |config| stated_correlation(config.duplicate.correlation),
    )
    .checked(|config| needs(config.duplicate, "duplicate")),
    Setting::new(
        "corrupt",
        "0.1%",
        |config, word, _| read_chance(&mut config.corrupt, word),
        |config| stated_probability(config.corrupt.probability),
    ),
    Setting::new(
        "corrupt-correlation",
        "25%",
        |config, word, _| set(&mut config.corrupt.correlation, run_correlation(word)),
        |config| stated_correlation(config.corrupt.correlation),
    )
    .checked(|config| needs(config.corrupt, "corrupt")),
    Setting::new(
        "ber",
        "1e-6",
        |config, word, _| set(&mut config.bit_errors, bit_error_rate(word)),
        |config| (config.bit_errors.0 > 0).then(|| decimal_text(config.bit_errors.0, BitErrorRate::SCALE)),
    ),
];

/// A correlation that makes faults come in runs.
pub(super) fn run_correlation(word: &str) -> Result<Billionths, String> {
    Some(correlation(word)?)
        .filter(|&value| value >= Billionths::ZERO)
        .ok_or("it cannot be negative; write 0 to 0.9999".into())
}

fn bit_error_rate(word: &str) -> Result<BitErrorRate, String> {
    let (number, _, unit) = units::split(word, "1e-6")?;
    let parts = number.times(if unit == "%" { BitErrorRate::SCALE / 100 } else { BitErrorRate::SCALE });
    let fits = matches!(unit, "" | "%") && (number.is_zero() || (1000..=BitErrorRate::SCALE).contains(&parts));
    require(fits, "write 0, or a rate from 1e-12 to 1").map(|()| BitErrorRate(parts))
}

fn read_chance(chance: &mut Chance, word: &str) -> Result<(), Cause> {
    match units::probability(word)? {
        Probability::NEVER => *chance = Chance::default(),
        probability => chance.probability = probability,
    }
    Ok(())
}

fn needs(chance: Chance, option: &str) -> Result<(), String> {
    require(
        chance.probability != Probability::NEVER,
        &format!("it needs one mean to keep; write, for example, {option} 1%"),
    )
}

fn burst_fits(config: &PipeConfig) -> Result<(), String> {
    let Loss { chance, burst, .. } = config.loss;
    needs(chance, "plr")?;
    require(chance.correlation == Billionths::ZERO, "loss-correlation sets the same thing; keep one of them")?;
    require(chance.probability != Probability::ALWAYS, "with plr 1 a burst never ends; lower plr")?;
    let least = chance.probability.as_f64() / (1.0 - chance.probability.as_f64());
    let remedy =
        format!("that much loss cannot come in bursts so short; write {:.2} or more", (least * 100.0).ceil() / 100.0);
    require(burst.is_some_and(|burst| burst.as_f64() >= least), &remedy)
}

/// One probability, or Gilbert and Elliott's four. dummynet lets the last ones be left out.
pub(super) fn read_loss(config: &mut PipeConfig, word: &str, context: &Context) -> Result<(), Cause> {
    let parts: Vec<_> = word.splitn(5, ',').collect();
    let mut values = [Probability::NEVER; 4];
    match parts.len() {
        2 | 3 if context.dialect == Dialect::Link => {
            return Err(
                "a comma is ambiguous; write a fraction with a point, as in 0.5%, or all four of K,p,H,r".into()
            );
        }
        5 => return Err("write one probability, or the four of K,p,H,r".into()),
        _ => values.iter_mut().zip(parts).try_for_each(|(value, part)| set(value, units::probability(part)))?,
    }
    let [loss_when_good, to_bad, loss_when_bad, to_good] = values;
    match (loss_when_good, to_bad) {
        (Probability::NEVER, Probability::NEVER) => config.loss = Loss::default(),
        (probability, Probability::NEVER) => (config.loss.chance.probability, config.loss.states) = (probability, None),
        _ => {
            config.loss.chance.probability = Probability::NEVER;
            config.loss.states = Some(GilbertElliott { loss_when_good, to_bad, loss_when_bad, to_good });
        }
    }
    Ok(())
}

pub(super) fn write_loss(config: &PipeConfig) -> Option<String> {
    let four = |states: GilbertElliott| [states.loss_when_good, states.to_bad, states.loss_when_bad, states.to_good];
    let states = config.loss.states.map(|states| four(states).map(units::probability_text).join(","));
    states.or_else(|| stated_probability(config.loss.chance.probability))
}
