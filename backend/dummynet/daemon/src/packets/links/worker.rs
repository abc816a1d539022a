//! A packet thread: reads its ring, runs the model, sends what is due, and sleeps.

use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use anyhow::Result;
use crossbeam_channel::{Receiver, unbounded};
use dummynet_model::{MICROSECOND, MILLISECOND, Nanos, SECOND};
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::time::ClockId;

use super::emulator::{Emulator, Handoff};
use super::shard::Shard;
use crate::kernel::{Exits, Injector, Ring, WitnessSocket};
use crate::packets::core::accounts::{Ledger, Pool};
use crate::packets::core::batch::TOO_LATE;
use crate::packets::thread::clock::{self, now, read_clock, unix_at_zero};
use crate::packets::thread::cpu_budget::CpuBudget;
use crate::packets::thread::pacer::Pacer;
use crate::packets::thread::sender::Sender;
use crate::packets::thread::waiting;

/// The most that a round reads. It is more than a round can send, so that a backlog forms in the outbox, which is fair
/// to owners, and not in the ring.
const RECORDS_IN_ROUND: usize = 512;
const BYTES_IN_ROUND: usize = 512 << 10;
/// The most batches of hand-offs that may wait for a worker. Beyond that, the packets stay charged to their owner where
/// they are.
const MOST_HANDOFFS: usize = 32;
/// How often it looks for packets that have left a qdisc, or been dropped there.
const BETWEEN_LOOKS: Nanos = 2 * MILLISECOND;
/// The room that timers leave before a packet's deadline. A timer that is nearer waits until after the deadline.
const CLEAR_OF_DEADLINE: Nanos = 250 * MICROSECOND;
/// The shortest sleep of a busy thread. What falls due meanwhile is sent together, for a twentieth of the least tolerance.
const GATHERING: Nanos = 50 * MICROSECOND;
/// How long the thread must be idle before it returns freed memory to the system.
const IDLE: Nanos = 2 * SECOND;

/// The least traffic after which memory is returned, since doing so costs milliseconds.
const WORTH_RETURNING: usize = 4 << 20;

type Job = Box<dyn FnOnce(&mut Emulator) + Send>;

/// What all workers hold.
static POOL: Pool = Pool::new();

/// The handle by which other threads reach a worker.
pub(super) struct WorkerHandle {
    pub jobs: crossbeam_channel::Sender<Job>,
    pub handoffs: crossbeam_channel::Sender<Vec<Handoff>>,
    pub wakeup: EventFd,
    /// When a hand-off first found the worker not looking, or 0.
    waited_for_since: AtomicU64,
}

pub(super) fn spawn(ends: Vec<(Ring, Injector)>, exits: &Exits) -> Result<Arc<[WorkerHandle]>> {
    let (mut handles, mut inboxes) = (Vec::new(), Vec::new());
    for _ in &ends {
        let ((jobs, inbox), (handoffs, handed)) = (unbounded(), unbounded());
        let wakeup = EventFd::from_flags(EfdFlags::EFD_NONBLOCK | EfdFlags::EFD_CLOEXEC)?;
        handles.push(WorkerHandle { jobs, handoffs, wakeup, waited_for_since: 0.into() });
        inboxes.push((inbox, handed));
    }
    let handles: Arc<[WorkerHandle]> = handles.into();
    let ledger = Ledger::default();
    for (index, ((ring, injector), (inbox, handed))) in ends.into_iter().zip(inboxes).enumerate() {
        let (shard, handles) = (Shard { index, workers: handles.len() }, handles.clone());
        let exits = exits.clone();
        let ledger = ledger.clone();
        std::thread::Builder::new().name("packets".into()).spawn(move || {
            let mut emulator = Emulator::for_shard(shard, ledger);
            if injector.takes_joined_datagrams {
                emulator.allow_joining();
            }
            let thread = PacketThread {
                ring,
                injector,
                sender: Sender::new(exits.witnesses.clone()),
                exits,
                unstamped_settled_at: 0,
                inbox,
                handed,
                handles,
                shard,
                emulator,
                pacer: Pacer::default(),
                cpu_budget: CpuBudget::default(),
                bytes_read: 0,
            };
            thread.run()
        })?;
    }
    Ok(handles)
}

struct PacketThread {
    ring: Ring,
    injector: Injector,
    sender: Sender<WitnessSocket>,
    exits: Exits,
    unstamped_settled_at: Nanos,
    inbox: Receiver<Job>,
    handed: Receiver<Vec<Handoff>>,
    handles: Arc<[WorkerHandle]>,
    shard: Shard,
    emulator: Emulator,
    pacer: Pacer,
    cpu_budget: CpuBudget,
    /// The bytes read since freed memory was last returned.
    bytes_read: usize,
}

impl PacketThread {
    fn run(mut self) -> ! {
        loop {
            if let Some(rest) = self.cpu_budget.rest(now(), || read_clock(ClockId::CLOCK_THREAD_CPUTIME_ID)) {
                std::thread::sleep(Duration::from_nanos(rest));
            }
            let began = now();
            self.emulator.start_round();
            // The model may only run up to a time before which it has seen every arrival.
            let emptied = (!self.pause_for_stuck_worker(began) && self.read_ring()) & self.receive_handoffs();
            if emptied {
                self.emulator.run_until(began);
            }
            if self.emulator.has_due() {
                self.send();
            }
            if self.emulator.next_timers().is_some_and(|time| time <= began) {
                self.emulator.run_timers(now);
            }
            let rest = self.sender.end_round(&mut self.emulator, began);
            self.read_timestamps(began);
            self.emulator.take_mtu_errors().for_each(|error| self.exits.mtu_errors.send(error));
            self.send_handoffs();
            self.emulator.take_crowding().for_each(|(owner, is_crowded)| self.ring.set_crowded(owner, is_crowded));
            if let Ok(job) = self.inbox.try_recv() {
                self.pause(None);
                job(&mut self.emulator);
            } else if emptied && rest.is_none() && !self.emulator.has_due() {
                self.wait();
            }
            if let Some(rest) = rest {
                std::thread::sleep(Duration::from_nanos(rest));
            }
        }
    }

    #[inline(always)]
    fn send(&mut self) {
        let refused =
            self.sender.send(&mut self.emulator, |emulator, now| self.injector.send(emulator.start_batch(now)));
        // A frame that was refused may or may not have used up the number of a timestamp.
        if refused.is_some_and(|refused| refused != 0) {
            self.emulator.forget_timestamps();
            self.injector.restart_timestamps().ok();
        }
    }

    #[inline(always)]
    fn read_timestamps(&mut self, now: Nanos) {
        if !self.emulator.awaits_timestamps() {
            return;
        }
        let is_due = now >= self.unstamped_settled_at + BETWEEN_LOOKS;
        let is_drained = is_due && self.injector.is_drained();
        let offset = unix_at_zero();
        self.injector.read_timestamps(|request, unix_ns| {
            // A step of the time of day must not put it in the future.
            let left = Nanos::try_from(unix_ns - offset).unwrap_or(0).min(clock::now());
            self.emulator.note_timestamp(request, left);
        });
        if is_due {
            self.unstamped_settled_at = now;
            self.emulator.settle_unstamped(clock::now(), is_drained, || self.exits.qdisc_drops.sample());
        }
    }

    /// Brings the counters up to date, unless more is to be sent very soon. Returns when to look at them again.
    fn pause(&mut self, resuming: Option<Nanos>) -> Option<Nanos> {
        let now = now();
        let recheck = self.sender.pause(&mut self.emulator, now, resuming);
        self.read_timestamps(now);
        recheck.or(self.emulator.awaits_timestamps().then_some(now + BETWEEN_LOOKS))
    }

    /// Pauses while another worker is stuck, and returns whether one is. Leaving the ring unread makes the classifier
    /// let traffic pass, which would otherwise wait for that worker.
    fn pause_for_stuck_worker(&self, now: Nanos) -> bool {
        let is_stuck =
            |handle: &WorkerHandle| (1..now.saturating_sub(TOO_LATE)).contains(&handle.waited_for_since.load(SeqCst));
        let is_any_stuck = self.handles.iter().any(is_stuck);
        if is_any_stuck {
            std::thread::sleep(Duration::from_millis(1));
        }
        is_any_stuck
    }

    /// Accepts one batch of hand-offs from other workers. Returns true if no more are waiting.
    fn receive_handoffs(&mut self) -> bool {
        if self.shard.workers == 1 {
            return true;
        }
        self.handles[self.shard.index].waited_for_since.store(0, SeqCst);
        self.emulator.accounts().exchange_with(&POOL);
        self.handed.try_recv().into_iter().flatten().for_each(|handoff| self.emulator.accept_handoff(handoff));
        self.handed.is_empty()
    }

    fn send_handoffs(&mut self) {
        for (worker, handle) in self.handles.iter().enumerate() {
            if self.emulator.has_handoffs_for(worker) && handle.handoffs.len() < MOST_HANDOFFS {
                handle.waited_for_since.compare_exchange(0, now(), SeqCst, SeqCst).ok();
                handle.handoffs.send(self.emulator.handoffs_for(worker)).ok();
                handle.wakeup.write(1).ok();
            }
        }
    }

    /// Reads one round's worth of packets. Returns true if the ring is empty now.
    fn read_ring(&mut self) -> bool {
        let (mut records, mut bytes) = (0, 0);
        let emptied = loop {
            let Some(length) = self.ring.read(|record, intercepted| {
                self.emulator.handle_record(record, intercepted);
                intercepted.len()
            }) else {
                break true;
            };
            (records, bytes) = (records + 1, bytes + length);
            if records == RECORDS_IN_ROUND || bytes >= BYTES_IN_ROUND {
                break false;
            }
        };
        self.bytes_read += bytes;
        self.ring.finish_reading();
        emptied
    }

    fn wait(&mut self) {
        let recheck = self.pause(self.emulator.next_deadline());
        // Settling may have left counts for another worker.
        if self.emulator.has_due() {
            return;
        }
        let (ring, wakeup) = (&self.ring, &self.handles[self.shard.index].wakeup);
        let sleep = |at_most, awake_by| {
            ring.promise_to_read_by(awake_by);
            let ran_out = waiting::sleep(ring.as_fd(), wakeup, at_most);
            ring.promise_to_read_by(0);
            ran_out
        };
        let deadline = self.emulator.next_deadline().into_iter().chain(recheck).min();
        let is_sooner = |&time: &Nanos| deadline.is_none_or(|deadline| time + CLEAR_OF_DEADLINE < deadline);
        if let Some(time) = self.emulator.next_timers().filter(is_sooner) {
            sleep(Some(time.saturating_sub(now())), time);
        } else if let Some(deadline) = deadline.filter(|_| self.emulator.is_busy()) {
            // Spinning for the last microseconds would cost a tenth of a core, and gain little beside the gathering.
            let began = now();
            if deadline > began {
                let span = (deadline - began).max(GATHERING);
                sleep(Some(span), began + span);
            }
        } else if let Some(deadline) = deadline {
            waiting::wait_for(deadline, &mut self.pacer, |span, end| sleep(Some(span), end));
        } else if sleep((self.bytes_read >= WORTH_RETURNING).then_some(IDLE), Nanos::MAX) {
            self.emulator.shrink();
            crate::allocator::return_freed_memory();
            self.bytes_read = 0;
        }
    }
}
