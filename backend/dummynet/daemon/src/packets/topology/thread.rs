//! A topology's thread: reads the hub, runs the model, sends what is due, and sleeps.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, SyncSender, TryRecvError};
use std::time::Duration;

use dummynet_model::{Nanos, SECOND};
use ipfw::Quota;
use nix::sys::eventfd::{EfdFlags, EventFd};

use super::crossing::{Header, Placement};
use super::governor::Governor;
use super::network::{Alteration, Network, Survey};
use super::tunnel::{FleetId, Member, Tunnel};
use crate::kernel::abi::BATCH;
use crate::kernel::{Inbox, Outgoing, PacketSocket, Received, WitnessSocket, privileges};
use crate::packets::accounts::{DEFAULT_NODE_MEMORY, Pool, Shortage};
use crate::packets::backlog::Backlog;
use crate::packets::pacer::Pacer;
use crate::packets::{now, tuning, unix_at_zero, waiting};

/// In the hub, node n's interface has this index plus n. Lower ones may be those of the kernel's own tunnels.
const FIRST_INTERFACE: u32 = 100;
/// Its user can stall the thread, and must not stall whoever asks it something.
const PATIENCE: Duration = Duration::from_secs(3);
const MOST_JOBS: usize = 8;
const MOST_MESSAGES: usize = 16_384;
/// A round may send more than it reads, since each packet that it reads may be many.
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
type Letter = (Nanos, Header, Vec<u8>);

pub(super) struct Mailbox {
    letters: SyncSender<Letter>,
    bell: Arc<EventFd>,
}

impl Mailbox {
    /// What does not fit shows as a gap in the sender's sequence.
    pub(super) fn post(&self, at: Nanos, header: Header, bytes: &[u8]) {
        self.letters.try_send((at, header, bytes.into())).ok();
        self.bell.write(1).ok();
    }
}

/// The other threads' end. Dropping it ends the thread, and what the topology holds is lost.
pub(crate) struct Runner {
    jobs: Option<SyncSender<Job>>,
    bell: Arc<EventFd>,
    membership: Option<(Arc<Tunnel>, FleetId)>,
}

impl Runner {
    pub(crate) fn spawn(
        network: Network,
        hub: PacketSocket,
        fleet: Option<(Arc<Tunnel>, FleetId, Placement)>,
        governor: &Governor,
        witnesses: WitnessSocket,
    ) -> io::Result<Self> {
        let (jobs, inbox) = mpsc::sync_channel(MOST_JOBS);
        let (letters, post) = mpsc::sync_channel(if fleet.is_some() { MOST_MESSAGES } else { 0 });
        let bell = Arc::new(EventFd::from_flags(EfdFlags::EFD_NONBLOCK | EfdFlags::EFD_CLOEXEC)?);
        let mut runner = Self { jobs: Some(jobs), bell: bell.clone(), membership: None };
        if let Some((tunnel, id, Placement { machines, here, .. })) = fleet {
            tunnel.join(id, Member { machines, here, mailbox: Mailbox { letters, bell: bell.clone() } }, governor)?;
            runner.membership = Some((tunnel, id));
        }
        let (membership, governor) = (runner.membership.clone(), governor.clone());
        std::thread::Builder::new().name("topology".into()).spawn(move || {
            let (buffers, pacer, held) = Default::default();
            let backlog = Backlog::new(witnesses);
            let mut thread =
                TopologyThread { network, hub, backlog, buffers, inbox, post, bell, membership, pacer, held };
            if privileges::keep_only(&[]).is_ok() {
                let _enrolment = governor.enrol_this_thread();
                thread.run();
            }
            POOL.exchange(&mut thread.held, 0);
            drop(thread);
            crate::allocator::return_freed_memory();
        })?;
        Ok(runner)
    }

    /// Each of these gives `None` if the thread is stalled.
    pub(crate) fn alter(&self, mut alteration: Alteration) -> Option<()> {
        let altered = self.call(move |network| {
            network.alter(&mut alteration);
            alteration
        });
        altered.map(drop)
    }

    pub(crate) fn set_quota(&self, quota: Quota) -> Option<()> {
        self.call(move |network| network.set_quota(quota))
    }

    pub(crate) fn survey(&self, with_loads: bool) -> Option<Survey> {
        self.call(move |network| network.survey(with_loads))
    }

    fn call<R: Send + 'static>(&self, job: impl FnOnce(&mut Network) -> R + Send + 'static) -> Option<R> {
        let (answer, answered) = mpsc::sync_channel(1);
        self.jobs.as_ref()?.try_send(Box::new(move |network| _ = answer.send(job(network)))).ok()?;
        self.bell.write(1).ok()?;
        answered.recv_timeout(PATIENCE).ok()
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        self.membership.iter().for_each(|(tunnel, id)| tunnel.leave(id));
        self.jobs = None;
        self.bell.write(1).ok();
    }
}

struct TopologyThread {
    network: Network,
    hub: PacketSocket,
    backlog: Backlog<WitnessSocket>,
    buffers: Inbox,
    inbox: Receiver<Job>,
    post: Receiver<Letter>,
    bell: Arc<EventFd>,
    membership: Option<(Arc<Tunnel>, FleetId)>,
    pacer: Pacer,
    /// Its part of [`POOL`].
    held: u64,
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
            let emptied = self.read_post() & self.read_hub();
            if emptied {
                self.network.run_until(began);
            }
            self.send();
            let rest = self.backlog.rest(began);
            self.settle(began);
            match self.inbox.try_recv() {
                Ok(job) => {
                    self.network.count_overload(self.hub.take_drops(), Shortage::Machine);
                    self.pause(None);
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
        let of_others = POOL.exchange(&mut self.held, self.network.held_bytes());
        self.network.set_node_memory(NODE_MEMORY.load(Relaxed).saturating_sub(of_others));
    }

    fn read_post(&mut self) -> bool {
        let letters = self.post.try_iter().take(BATCH * BATCHES_IN_ROUND);
        letters.map(|(at, header, bytes)| self.network.handle_message(at, header, &bytes)).count()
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
        for _ in 0..BATCHES_IN_ROUND {
            if !self.network.has_due() || !self.backlog.has_room() {
                break;
            }
            let began = now();
            let refused = self.hub.send(self.network.start_batch(began).map(|(host, piece)| Outgoing {
                interface: host + FIRST_INTERFACE,
                ether_type: piece.ether_type,
                parts: [piece.head, piece.body],
            }));
            let ended = now();
            self.backlog.note_sent(ended, self.network.finish_batch(began, ended, refused));
        }
        if let Some((tunnel, id)) = &self.membership {
            while let Some(message) = self.network.take_message(now()) {
                tunnel.send(id, message);
            }
        }
    }

    fn settle(&mut self, now: Nanos) {
        while let Some((pieces, receipt)) = self.backlog.next_receipt(now) {
            self.network.settle(pieces, receipt);
        }
    }

    /// Brings the counters up to date, unless more is to be sent very soon. Returns when to look at them again.
    fn pause(&mut self, resuming: Option<Nanos>) -> Option<Nanos> {
        let now = now();
        self.backlog.pause(now, resuming);
        self.settle(now);
        self.backlog.next_deadline(now)
    }

    fn wait(&mut self) {
        let recheck = self.pause(self.network.next_deadline());
        let probe = self.network.next_probe().into_iter().chain(recheck).min();
        let sleep = |at_most| waiting::sleep(self.hub.as_fd(), &self.bell, at_most);
        match self.network.next_deadline().filter(|&deadline| probe.is_none_or(|probe| deadline <= probe)) {
            Some(deadline) => waiting::wait_for(deadline, &mut self.pacer, |span, _| sleep(Some(span))),
            None => _ = sleep(probe.map(|probe| probe.saturating_sub(now()))),
        }
    }
}
