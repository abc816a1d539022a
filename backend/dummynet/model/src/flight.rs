//! How long a segment flies, where that is not simply `delay`: jitter and reordering.

use crate::chain::Chain;
use crate::delay_line::DelayLine;
use crate::jitter::VaryingDelay;
use crate::random::{Random, Stream};
use crate::{Nanos, PipeConfig, Probability, Span, Totals};

#[derive(Debug)]
pub(crate) struct Flight {
    delay: Nanos,
    jitter: Option<VaryingDelay>,
    overtake: bool,
    hurry: Chain,
    gap: u32,
    /// Segments that must still fly before one may skip the delay.
    until_next: u32,
    pub keeps_order: bool,
}

impl Flight {
    /// Builds a pipe's jitter and reordering, or `None` for a constant delay.
    pub(crate) fn new(config: &PipeConfig, seed: u64) -> Option<Box<Self>> {
        let PipeConfig { delay, ref jitter, reorder, .. } = *config;
        let (varies, reorders) = (jitter.deviation > 0, reorder.chance.probability != Probability::NEVER);
        let gap = reorder.gap.unwrap_or(1);
        (varies || reorders).then(|| {
            Box::new(Self {
                delay,
                jitter: varies.then(|| VaryingDelay::new(delay, jitter, Random::new(seed, Stream::Jitter))),
                overtake: jitter.overtake,
                hurry: Chain::of_chance(reorder.chance, Random::new(seed, Stream::Reordering)),
                gap,
                until_next: gap.saturating_sub(1),
                keeps_order: !jitter.overtake && !reorders,
            })
        })
    }

    pub(crate) fn launch(&mut self, now: Nanos, span: Span, line: &mut DelayLine, totals: &mut Totals) {
        if self.until_next == 0 && self.hurry.strikes() {
            self.until_next = self.gap.saturating_sub(1);
            totals.reordered += 1;
            return line.push_loose(span, now);
        }
        self.until_next = self.until_next.saturating_sub(1);
        let due = now + self.jitter.as_mut().map_or(self.delay, |jitter| jitter.draw(now));
        if self.overtake { line.push_loose(span, due) } else { line.push(span, due) }
    }
}
