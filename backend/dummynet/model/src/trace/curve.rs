//! A recording as a function of time: how much the link could have carried so far, and its delay and loss.
//!
//! Work is counted in nanobits, as on the link. A packet is through once the curve has risen by its size, so small
//! packets share an opportunity, a large one takes several, and a rate that changes under a packet applies at once.

use crate::link::NANOBITS_PER_BYTE;
use crate::{MILLISECOND, Nanos, Probability};

const OPPORTUNITY: u128 = super::OPPORTUNITY_BYTES as u128 * NANOBITS_PER_BYTE as u128;
pub(super) const ROW_MEMORY: u64 = size_of::<Step>() as u64;

#[derive(Clone, Copy, Debug, Default)]
pub struct Row {
    pub duration: Nanos,
    pub rate: u64,
    pub delay: Nanos,
    pub loss: Probability,
}

#[derive(Debug)]
struct Step {
    work_before: u128,
    start: Nanos,
    rate: u64,
    delay: Nanos,
    loss: Probability,
}

#[derive(Debug)]
enum Points {
    Deliveries(Vec<u32>),
    Series(Vec<Step>),
}

#[derive(Debug)]
pub struct Curve {
    points: Points,
    length: Nanos,
    /// The work of one round.
    total: u128,
}

impl Curve {
    /// Builds a curve from times of delivery, or `None` unless the milliseconds never fall and end above zero.
    pub fn of_deliveries(times: Vec<u32>) -> Option<Self> {
        let (length, total) = (Nanos::from(*times.last()?) * MILLISECOND, times.len() as u128 * OPPORTUNITY);
        (length > 0 && times.is_sorted()).then_some(Self { points: Points::Deliveries(times), length, total })
    }

    /// Builds a curve from rows, or `None` if a row takes no time or if all take centuries.
    pub fn of_series(rows: impl Iterator<Item = Row>) -> Option<Self> {
        let (mut steps, mut length, mut total) = (Vec::with_capacity(rows.size_hint().0), 0, 0);
        for Row { duration, rate, delay, loss } in rows {
            steps.push(Step { work_before: total, start: length, rate, delay, loss });
            length = duration.checked_add(length).filter(|&sum| sum > length && sum < 1 << 62)?;
            total += u128::from(duration) * u128::from(rate);
        }
        (length > 0).then_some(Self { points: Points::Series(steps), length, total })
    }

    pub(super) fn length(&self) -> Nanos {
        self.length
    }

    /// Deliveries have no rate at a moment, and neither delay nor loss.
    pub(super) fn row_at(&self, position: Nanos, once: bool) -> Row {
        let Points::Series(steps) = &self.points else { return Row::default() };
        let Step { rate, delay, loss, .. } = *step_at(steps, if once { position } else { position % self.length });
        Row { duration: 0, rate, delay, loss }
    }

    /// The work that could be done strictly before `position`.
    pub(super) fn work_before(&self, position: Nanos, once: bool) -> u128 {
        // The last opportunity of a round lies at its very end.
        let rounds = if once { 0 } else { position.saturating_sub(1) / self.length };
        let rest = position - rounds * self.length;
        let within = match &self.points {
            Points::Deliveries(times) => {
                times.partition_point(|&time| Nanos::from(time) * MILLISECOND < rest) as u128 * OPPORTUNITY
            }
            Points::Series(steps) => {
                let step = step_at(steps, rest);
                step.work_before + u128::from(rest - step.start) * u128::from(step.rate)
            }
        };
        u128::from(rounds) * self.total + within
    }

    /// The position at which `work`, which is above zero, is done. `None` for never.
    pub(super) fn position_of(&self, work: u128, once: bool) -> Option<Nanos> {
        let rounds = if once { 0 } else { (work - 1).checked_div(self.total)? };
        let rest = work - rounds * self.total;
        let within = match &self.points {
            Points::Deliveries(times) => {
                u128::from(*times.get(usize::try_from((rest - 1) / OPPORTUNITY).ok()?)?) * u128::from(MILLISECOND)
            }
            Points::Series(steps) => {
                let step = &steps[steps.partition_point(|step| step.work_before < rest) - 1];
                u128::from(step.start) + (rest - step.work_before).checked_div(step.rate.into())?
            }
        };
        rounds.checked_mul(self.length.into())?.checked_add(within)?.try_into().ok()
    }
}

fn step_at(steps: &[Step], position: Nanos) -> &Step {
    &steps[steps.partition_point(|step| step.start <= position) - 1]
}
