//! Faults that come in runs: a Markov chain of a good and a bad state, which steps once for each packet.

use crate::config::{Billionths, Chance, GilbertElliott, Loss};
use crate::random::{Odds, Random};

#[derive(Debug)]
pub(crate) struct Chain {
    /// The chance of a fault, and of changing state, in the good state and then the bad.
    fault: [Odds; 2],
    change: [Odds; 2],
    is_bad: bool,
    random: Random,
}

impl Chain {
    pub(crate) fn of_chance(Chance { probability, correlation }: Chance, random: Random) -> Self {
        if correlation == Billionths::ZERO {
            return Self { fault: [probability.into(); 2], change: [Odds::NEVER; 2], is_bad: false, random };
        }
        let (share, forgetting) = (probability.as_f64(), 1.0 - correlation.as_f64());
        Self::with_share(share, (1.0 - share) * forgetting, random)
    }

    pub(crate) fn of_loss(loss: &Loss, random: Random) -> Self {
        match (loss.states, loss.burst) {
            (Some(GilbertElliott { loss_when_good, to_bad, loss_when_bad, to_good }), _) => {
                let (fault, change) = ([loss_when_good, loss_when_bad], [to_bad, to_good]);
                Self { fault: fault.map(Odds::from), change: change.map(Odds::from), is_bad: false, random }
            }
            (None, Some(burst)) => Self::with_share(loss.chance.probability.as_f64(), 1.0 / burst.as_f64(), random),
            (None, None) => Self::of_chance(loss.chance, random),
        }
    }

    /// Faulty exactly while bad, which is `share` of the time, from the first packet on.
    fn with_share(share: f64, to_good: f64, mut random: Random) -> Self {
        let to_bad = if share < 1.0 { to_good * share / (1.0 - share) } else { 1.0 };
        let is_bad = random.happens(share.into());
        Self { fault: [Odds::NEVER, Odds::ALWAYS], change: [to_bad.into(), to_good.into()], is_bad, random }
    }

    /// Draws whether a fault strikes. As in dummynet, that is drawn from the state before the step.
    pub(crate) fn strikes(&mut self) -> bool {
        let state = usize::from(self.is_bad);
        let strikes = self.random.happens(self.fault[state]);
        self.is_bad ^= self.random.happens(self.change[state]);
        strikes
    }
}
