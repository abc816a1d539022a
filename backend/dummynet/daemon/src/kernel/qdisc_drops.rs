//! Tells when a qdisc of the node last dropped a packet. Asking the kernel may block, so a thread of its own does that.

use std::io;
use std::sync::{Arc, Mutex};
use std::thread::{self, Thread};
use std::time::Duration;

use super::{netlink, privileges};
use crate::packets::{DropSample, now};

const BETWEEN_SAMPLES: Duration = Duration::from_millis(5);

#[derive(Clone)]
pub(crate) struct QdiscDrops {
    latest: Arc<Mutex<DropSample>>,
    sampler: Thread,
}

impl QdiscDrops {
    pub(super) fn spawn(private_device: u32) -> io::Result<Self> {
        let latest = Arc::new(Mutex::new(DropSample::default()));
        let shared = latest.clone();
        let sampler = thread::Builder::new().name("qdisc-drops".into()).spawn(move || {
            if privileges::keep_only(&[]).is_ok() {
                sample_on_demand(private_device, &shared);
            }
        })?;
        Ok(Self { latest, sampler: sampler.thread().clone() })
    }

    /// Gives the last sample without waiting, and has another taken.
    pub(crate) fn sample(&self) -> DropSample {
        self.sampler.unpark();
        self.latest.try_lock().map_or_else(|_| DropSample::default(), |latest| *latest)
    }
}

fn sample_on_demand(private_device: u32, latest: &Mutex<DropSample>) -> ! {
    let mut sample = DropSample::default();
    let mut known_drops = None;
    loop {
        sample.taken_at = now();
        let qdiscs = netlink::qdiscs().unwrap_or_default();
        let is_queue = |qdisc: &&netlink::Qdisc| qdisc.interface != private_device && !qdisc.holds_filters;
        let drops: u64 = qdiscs.iter().filter(is_queue).map(|qdisc| u64::from(qdisc.drops)).sum();
        // A qdisc that is replaced starts from nothing, so any other count may hide drops.
        if known_drops.replace(drops).is_some_and(|known| known != drops) {
            sample.last_drop_by = now();
        }
        *latest.lock().expect("a panic ends the process") = sample;
        thread::sleep(BETWEEN_SAMPLES);
        thread::park();
    }
}
