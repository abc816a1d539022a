//! The parts of a pipe that its settings make. A change of settings, or of a trace's state, swaps them.

use std::sync::Arc;

use crate::faults::Faults;
use crate::flight::Flight;
use crate::link::Link;
use crate::queue::Queue;
use crate::slots::Slots;
use crate::{Forecast, Nanos, PipeConfig};

#[derive(Debug)]
pub(crate) struct Components {
    pub config: Arc<PipeConfig>,
    /// Whether nothing but `delay` is set, so that an offloaded packet need not be taken apart.
    pub only_delays: bool,
    pub least_delay: Nanos,
    /// The IP bits a second that the link carries of full packets; `None` is unlimited.
    pub mean_rate: Option<u64>,
    pub faults: Option<Box<Faults>>,
    pub queue: Queue,
    pub link: Link,
    pub slots: Option<Box<Slots>>,
    pub flight: Option<Box<Flight>>,
}

impl Components {
    pub(crate) fn new(config: Arc<PipeConfig>, seed: u64) -> Self {
        let (faults, slots, flight) =
            (Faults::new(&config, seed), Slots::new(&config.slots, seed), Flight::new(&config, seed));
        let is_plain = !config.has_rate()
            && config.outage.is_none()
            && config.replay.trace.is_none()
            && config.scheduling.is_none();
        Self {
            only_delays: is_plain && faults.is_none() && slots.is_none() && flight.is_none(),
            least_delay: config.least_delay(),
            mean_rate: Forecast::of(&config).rate,
            faults,
            queue: Queue::new(&config, seed),
            link: Link::new(&config, seed),
            slots,
            flight,
            config,
        }
    }

    /// Changes places with `other`, but keeps the segments. With `same_discipline`, the queue also keeps its state.
    pub(crate) fn swap(&mut self, now: Nanos, other: &mut Self, same_discipline: bool) {
        std::mem::swap(self, other);
        self.queue.take_from(&mut other.queue, same_discipline);
        self.link.take_from(now, &mut other.link);
    }
}
