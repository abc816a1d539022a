//! A topology's thread: reads the hub, runs the model, sends what is due, and sleeps.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, SyncSender, TryRecvError};
use std::time::Duration;

use dummynet_model::{Nanos, SECOND};
use ipfw::protocol::{CaptureOrder, Captured, PipeStats};
use ipfw::{Quota, Refusal, Status};
use nix::sys::eventfd::{EfdFlags, EventFd};

use super::governor::Governor;
use super::messages::{Header, Placement};
use super::network::{Alteration, Network, Survey};
use super::tunnel::{ClusterId, Member, Tunnel};
use crate::kernel::abi::BATCH;
use crate::kernel::{Inbox, Outgoing, PacketSocket, Received, privileges};
use crate::packets::core::accounts::{DEFAULT_NODE_MEMORY, Pool, Shortage};
use crate::packets::thread::pacer::Pacer;
use crate::packets::thread::sender::Sender;
use crate::packets::thread::{tuning, waiting};
use crate::packets::{Witnesses, now, unix_at_zero};

/// The index of node 0's interface in the hub; node n has this plus n. Lower ones may be those of the kernel's own
/// tunnels.
const FIRST_INTERFACE: u32 = 100;
/// How long a caller waits for the thread. A topology's user can stall the thread, and must not stall the caller too.
const PATIENCE: Duration = Duration::from_secs(3);
const MOST_JOBS: usize = 8;
const MOST_MESSAGES: usize = 16_384;
/// The most batches that a round sends. That is more than it reads, since each packet that it reads may become many.
const BATCHES_IN_ROUND: usize = 4;

/// What all topologies together may hold, and do.
static NODE_MEMORY: AtomicU64 = AtomicU64::new(DEFAULT_NODE_MEMORY);
static POOL: Pool = Pool::new();

pub(crate) fn set_node_memory(bytes: u64) {
    NODE_MEMORY.store(bytes, Relaxed);
}

/// When the kernel had a frame, on our clock. A step of the time of day must not move it far.
pub(super) fn stamp(received: &Received, unix_at_zero: i64, now: Nanos) -> Nanos {
    let stamped = received.unix_ns.and_then(|time| Nanos::try_from(time.saturating_sub(unix_at_zero)).ok());
    stamped.unwrap_or(now).clamp(now.saturating_sub(SECOND), now)
}

type Job = Box<dyn FnOnce(&mut Network) + Send>;
type TimedMessage = (Nanos, Header, Vec<u8>);

pub(super) struct Mailbox {
    messages: SyncSender<TimedMessage>,
    wakeup: Arc<EventFd>,
}

impl Mailbox {
    /// Queues a message for the thread. What does not fit shows as a gap in the sender's sequence.
    pub(super) fn post(&self, at: Nanos, header: Header, bytes: &[u8]) {
        self.messages.try_send((at, header, bytes.into())).ok();
        self.wakeup.write(1).ok();
    }
}

/// The handle by which other threads reach a topology's thread. Dropping it ends the thread, and what the topology
/// holds is lost.
pub(crate) struct TopologyHandle {
    jobs: Option<SyncSender<Job>>,
    wakeup: Arc<EventFd>,
    membership: Option<(Arc<Tunnel>, ClusterId)>,
}

impl TopologyHandle {
    pub(crate) fn spawn(
        network: Network,
        hub: PacketSocket,
        cluster: Option<(Arc<Tunnel>, ClusterId, Placement)>,
        governor: &Governor,
        witnesses: Box<dyn Witnesses + Send>,
    ) -> io::Result<Self> {
        let (jobs, inbox) = mpsc::sync_channel(MOST_JOBS);
        let (messages, incoming) = mpsc::sync_channel(if cluster.is_some() { MOST_MESSAGES } else { 0 });
        let wakeup = Arc::new(EventFd::from_flags(EfdFlags::EFD_NONBLOCK | EfdFlags::EFD_CLOEXEC)?);
        let mut handle = Self { jobs: Some(jobs), wakeup: wakeup.clone(), membership: None };
        if let Some((tunnel, id, Placement { machines, here, .. })) = cluster {
            tunnel.join(
                id,
                Member { machines, here, mailbox: Mailbox { messages, wakeup: wakeup.clone() } },
                governor,
            )?;
            handle.membership = Some((tunnel, id));
        }
        let (membership, governor) = (handle.membership.clone(), governor.clone());
        std::thread::Builder::new().name("topology".into()).spawn(move || {
            let mut thread = TopologyThread {
                network,
                hub,
                sender: Sender::new(witnesses),
                buffers: Inbox::default(),
                inbox,
                incoming,
                wakeup,
                membership,
                pacer: Pacer::default(),
            };
            if privileges::keep_only(&[]).is_ok() {
                let _registration = governor.register_this_thread();
                thread.run();
            }
            thread.network.accounts().leave(&POOL);
            drop(thread);
            crate::allocator::return_freed_memory();
        })?;
        Ok(handle)
    }

    pub(crate) fn alter(&self, mut alteration: Alteration) -> Result<(), Refusal> {
        let altered = self.call(move |network| {
            network.alter(&mut alteration);
            alteration
        });
        altered.map(drop)
    }

    pub(crate) fn set_quota(&self, quota: Quota) -> Result<(), Refusal> {
        self.call(move |network| network.set_quota(quota))
    }

    pub(crate) fn survey(&self, with_loads: bool) -> Result<Survey, Refusal> {
        self.call(move |network| network.survey(with_loads))
    }

    /// Returns the statistics of the busiest pipes, each with its number.
    pub(crate) fn results(&self) -> Result<Vec<(u32, PipeStats)>, Refusal> {
        let results = self.call(Network::results)?.into_iter();
        Ok(results.map(|(number, stats, performance)| (number, stats.with_performance(performance))).collect())
    }

    pub(crate) fn capture(&self, pipe: u32, order: CaptureOrder) -> Result<Captured, Refusal> {
        Ok(self.call(move |network| network.capture(pipe, order))?.encode(unix_at_zero()))
    }

    /// Runs a job on the thread, and refuses if the thread is stalled. A job that was queued may still run later.
    fn call<R: Send + 'static>(&self, job: impl FnOnce(&mut Network) -> R + Send + 'static) -> Result<R, Refusal> {
        let (answer, answered) = mpsc::sync_channel(1);
        let job: Job = Box::new(move |network| _ = answer.send(job(network)));
        self.jobs.as_ref().and_then(|jobs| jobs.try_send(job).ok()).ok_or_else(stalled)?;
        self.wakeup.write(1).map_err(|_| stalled())?;
        answered.recv_timeout(PATIENCE).map_err(|_| stalled())
    }
}

fn stalled() -> Refusal {
    let message = "this topology's thread did not answer; try again, or take the topology down";
    Refusal { stalled: true, ..Status::Unavailable.because(message) }
}

impl Drop for TopologyHandle {
    fn drop(&mut self) {
        self.membership.iter().for_each(|(tunnel, id)| tunnel.leave(id));
        self.jobs = None;
        self.wakeup.write(1).ok();
    }
}

struct TopologyThread {
    network: Network,
    hub: PacketSocket,
    sender: Sender<Box<dyn Witnesses + Send>>,
    buffers: Inbox,
    inbox: Receiver<Job>,
    incoming: Receiver<TimedMessage>,
    wakeup: Arc<EventFd>,
    membership: Option<(Arc<Tunnel>, ClusterId)>,
    pacer: Pacer,
}

impl TopologyThread {
    fn run(&mut self) {
        tuning::wake_punctually();
        self.hub.ask_for_times();
        // What waited while no engine ran is of no use now.
        (0..MOST_MESSAGES).find(|_| self.hub.receive(&mut self.buffers, drop));
        self.hub.take_drops();
        loop {
            let began = now();
            self.share_memory();
            // The model may only run up to a time before which it has seen every arrival.
            let emptied = self.read_messages() & self.read_hub();
            if emptied {
                self.network.run_until(began);
            }
            self.send();
            let rest = self.sender.end_round(&mut self.network, began);
            match self.inbox.try_recv() {
                Ok(job) => {
                    self.network.count_overload(self.hub.take_drops(), Shortage::Machine);
                    self.sender.pause(&mut self.network, now(), None);
                    job(&mut self.network);
                }
                Err(TryRecvError::Disconnected) => return,
                Err(TryRecvError::Empty) if emptied && rest.is_none() && !self.network.has_due() => self.wait(),
                Err(TryRecvError::Empty) => {}
            }
            if let Some(rest) = rest {
                std::thread::sleep(Duration::from_nanos(rest));
            }
        }
    }

    fn share_memory(&mut self) {
        let accounts = self.network.accounts();
        accounts.node_memory = NODE_MEMORY.load(Relaxed);
        accounts.exchange_with(&POOL);
    }

    fn read_messages(&mut self) -> bool {
        let messages = self.incoming.try_iter().take(BATCH * BATCHES_IN_ROUND);
        messages.map(|(at, header, bytes)| self.network.handle_message(at, header, &bytes)).count()
            < BATCH * BATCHES_IN_ROUND
    }

    fn read_hub(&mut self) -> bool {
        let mut clocks = None;
        self.hub.receive(&mut self.buffers, |received| {
            let (offset, now) = *clocks.get_or_insert_with(|| (unix_at_zero(), now()));
            let (at, host) = (stamp(&received, offset, now), received.interface.wrapping_sub(FIRST_INTERFACE));
            self.network.handle_frame(at, host, received.prefix, received.frame);
        })
    }

    fn send(&mut self) {
        let transmit = |network: &mut Network, now| {
            self.hub.send(network.start_batch(now).map(|(host, piece)| Outgoing {
                interface: host + FIRST_INTERFACE,
                ether_type: piece.ether_type,
                parts: [piece.head, piece.body],
            }))
        };
        for _ in 0..BATCHES_IN_ROUND {
            if !self.network.has_due() || self.sender.send(&mut self.network, transmit).is_none() {
                break;
            }
        }
        if let Some((tunnel, id)) = &self.membership {
            while let Some(message) = self.network.pop_message(now()) {
                tunnel.send(id, message);
            }
        }
    }

    fn wait(&mut self) {
        let resuming = self.network.next_deadline();
        let recheck = self.sender.pause(&mut self.network, now(), resuming);
        let probe = self.network.next_probe().into_iter().chain(recheck).min();
        let sleep = |at_most| waiting::sleep(self.hub.as_fd(), &self.wakeup, at_most);
        match self.network.next_deadline().filter(|&deadline| probe.is_none_or(|probe| deadline <= probe)) {
            Some(deadline) => waiting::wait_for(deadline, &mut self.pacer, |span, _| sleep(Some(span))),
            None => _ = sleep(probe.map(|probe| probe.saturating_sub(now()))),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_thread_that_does_not_answer_is_reported_as_stalled_and_no_other_refusal_is() {
        // Nobody reads the jobs, so the first request times out and the second finds the queue full.
        let (jobs, _unread) = mpsc::sync_channel(1);
        let handle = TopologyHandle { jobs: Some(jobs), wakeup: EventFd::new().unwrap().into(), membership: None };
        let request = json!({ "version": ipfw::protocol::VERSION }).to_string();
        let input = format!("{request}\n{request}\nnonsense\n");
        let mut output = Vec::new();
        ipfw::protocol::converse(input.as_bytes(), &mut output, |_: Value| handle.survey(false)).unwrap();

        let replies: Vec<Value> = serde_json::Deserializer::from_slice(&output).into_iter().flatten().collect();
        let message = "this topology's thread did not answer; try again, or take the topology down";
        let error = json!({ "status": 69, "message": message, "command": null, "file": null, "stalled": true });
        let expected = json!({ "version": 1, "ok": false, "error": error });
        assert_eq!(replies[..2], [expected.clone(), expected]);
        assert_eq!((&replies[2]["ok"], replies[2]["error"].get("stalled")), (&json!(false), None));
    }
}
