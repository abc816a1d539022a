//! One pipe's settings in a topology: what they cost, and what cross traffic or a radio makes of them. No I/O.

use std::num::NonZeroU64;

use dummynet_model::config::Discipline;
use dummynet_model::trace::Recording;
use dummynet_model::{Forecast, MICROSECOND, Nanos, Pipe, PipeConfig, QueueLimit, SECOND};
use ipfw::{Refusal, Status};

use super::plan::require;

/// Beside the pipe itself: its place in the plan, in the routes and in the lists of the thread.
const BOOKKEEPING_BYTES: u64 = 384;
/// The most that one model's tables take.
const TABLE_BYTES: u64 = 64 << 10;
/// Cross traffic leaves a link at least one part in this many.
const LEAST_SHARE: u64 = 100;

pub(super) struct Settings {
    pub config: PipeConfig,
    pub recording: Option<Recording>,
    pub forecast: Forecast,
    /// For each pipe that has them.
    pub footprint: u64,
}

impl Settings {
    pub(super) fn new(config: PipeConfig, recording: Option<Recording>) -> Result<Self, Refusal> {
        require(!config.spill, "a topology's pipes cannot spill; leave that out")?;
        require(!config.blackhole, "a topology's hosts know its MTU, so it has no black hole; leave that out")?;
        let of_one = |config: &PipeConfig| {
            let models = [
                config.jitter.deviation > 0,
                config.wifi.rate.is_some(),
                matches!(config.aqm.discipline, Some(Discipline::FqCodel)),
            ];
            (size_of::<Pipe>() + size_of::<PipeConfig>()) as u64
                + models.iter().filter(|&&has_tables| has_tables).count() as u64 * TABLE_BYTES
        };
        let states = config
            .replay
            .graph()
            .iter()
            .flat_map(|graph| &graph.settings)
            .map(|each| of_one(&each.config))
            .sum::<u64>();
        let footprint = BOOKKEEPING_BYTES + of_one(&config) + states + config.replay.memory_bytes();
        Ok(Self { forecast: Forecast::of(&config), config, recording, footprint })
    }

    /// As in ModelNet, others' traffic takes from the rate and the queue, and adds its mean wait, that of M/D/1.
    pub(super) fn under_load(&self, load: u64) -> PipeConfig {
        let mut config = self.config.clone();
        let Some(rate) = config.bandwidth.map(NonZeroU64::get).filter(|_| load > 0) else { return config };
        let left = rate.saturating_sub(load).max(rate.div_ceil(LEAST_SHARE));
        let (mtu, load) = (u64::from(config.mtu), rate - left);
        let room = match config.queue_limit() {
            QueueLimit::Slots(slots) => slots.saturating_mul(mtu),
            QueueLimit::Bytes(bytes) => bytes,
        };
        let scaled =
            |value: u64, times: u64, over: u64| (u128::from(value) * u128::from(times) / u128::from(over)) as u64;
        let ahead = scaled(mtu, load, 2 * left).min(room);
        config.delay += scaled(ahead, 8 * SECOND, rate);
        config.queue = Some(QueueLimit::Bytes(scaled(room - ahead, left, rate).max(mtu)));
        config.bandwidth = NonZeroU64::new(left);
        config
    }

    /// Parts a radio's settings into those of the medium and those of each station's own pipe.
    pub(super) fn for_radio(&self) -> Result<(NonZeroU64, QueueLimit, Self), Refusal> {
        let refusal = "a radio's link needs bw, and besides takes only queue, overhead, mtu, delay, jitter and faults";
        let split = self.config.bandwidth.zip(self.config.beside_radio());
        let (rate, own) = split.ok_or_else(|| Status::BadValue.because(refusal))?;
        Ok((rate, self.config.queue_limit(), Self::new(own, None)?))
    }
}

/// Takes out the delay that every packet gets, and returns it.
pub(super) fn take_lookahead(config: &mut PipeConfig) -> Nanos {
    // A varying delay that reached zero would be reshaped.
    let spared = if config.jitter.deviation > 0 { MICROSECOND } else { 0 };
    let lookahead = if config.replay.graph().is_some() { 0 } else { config.fixed_delay().saturating_sub(spared) };
    config.delay -= lookahead;
    lookahead
}
