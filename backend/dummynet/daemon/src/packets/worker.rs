//! A packet thread: reads its ring, runs the model, sends what is due, and sleeps.

use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use anyhow::Result;
use crossbeam_channel::{Receiver, Sender, unbounded};
use dummynet_model::{MICROSECOND, MILLISECOND, Nanos, SECOND};
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::time::ClockId;

use super::accounts::Pool;
use super::backlog::Backlog;
use super::clock::{self, now, read_clock, unix_at_zero};
use super::duty::Duty;
use super::emulator::{Emulator, Errand, TOO_LATE};
use super::pacer::Pacer;
use super::seat::Seat;
use super::waiting;
use crate::kernel::{Exits, Injector, Ring, WitnessSocket};

/// Each round reads more than it can send, so that a backlog forms where owners take turns and not in the ring.
const RECORDS_IN_ROUND: usize = 512;
const BYTES_IN_ROUND: usize = 512 << 10;
/// Batches of errands that may wait for a worker. Beyond that, the packets stay charged to their owner where they are.
const MOST_ERRANDS: usize = 32;
/// How often it looks for packets that have left a qdisc, or been dropped there.
const BETWEEN_LOOKS: Nanos = 2 * MILLISECOND;
/// A chore that is nearer than this to a packet's deadline waits until after that.
const CLEAR_OF_DEADLINE: Nanos = 250 * MICROSECOND;
/// With nothing to do for this long, the thread hands freed memory back.
const IDLE: Nanos = 2 * SECOND;

/// That takes milliseconds, so it is not worth it for less.
const WORTH_RETURNING: usize = 4 << 20;

type Job = Box<dyn FnOnce(&mut Emulator) + Send>;

/// What all workers hold.
static POOL: Pool = Pool::new();

/// How other threads reach a worker.
pub(super) struct Door {
    pub jobs: Sender<Job>,
    pub errands: Sender<Vec<Errand>>,
    pub bell: EventFd,
    /// When an errand first found it not looking, or 0.
    waited_for_since: AtomicU64,
}

pub(super) fn spawn(ends: Vec<(Ring, Injector)>, exits: &Exits) -> Result<Arc<[Door]>> {
    let (mut doors, mut inboxes) = (Vec::new(), Vec::new());
    for _ in &ends {
        let ((jobs, inbox), (errands, handed)) = (unbounded(), unbounded());
        let bell = EventFd::from_flags(EfdFlags::EFD_NONBLOCK | EfdFlags::EFD_CLOEXEC)?;
        doors.push(Door { jobs, errands, bell, waited_for_since: 0.into() });
        inboxes.push((inbox, handed));
    }
    let doors: Arc<[Door]> = doors.into();
    for (index, ((ring, injector), (inbox, handed))) in ends.into_iter().zip(inboxes).enumerate() {
        let (seat, doors) = (Seat { index, workers: doors.len() }, doors.clone());
        let exits = exits.clone();
        std::thread::Builder::new().name("packets".into()).spawn(move || {
            let thread = PacketThread {
                ring,
                injector,
                backlog: Backlog::new(exits.witnesses.clone()),
                exits,
                unstamped_settled_at: 0,
                inbox,
                handed,
                doors,
                seat,
                emulator: Emulator::seated(seat),
                pacer: Pacer::default(),
                duty: Duty::default(),
                bytes_read: 0,
                pooled: 0,
            };
            thread.run()
        })?;
    }
    Ok(doors)
}

struct PacketThread {
    ring: Ring,
    injector: Injector,
    backlog: Backlog<WitnessSocket>,
    exits: Exits,
    unstamped_settled_at: Nanos,
    inbox: Receiver<Job>,
    handed: Receiver<Vec<Errand>>,
    doors: Arc<[Door]>,
    seat: Seat,
    emulator: Emulator,
    pacer: Pacer,
    duty: Duty,
    /// Since freed memory was last handed back.
    bytes_read: usize,
    /// Its part of [`POOL`].
    pooled: u64,
}

impl PacketThread {
    fn run(mut self) -> ! {
        loop {
            if let Some(rest) = self.duty.rest(now(), || read_clock(ClockId::CLOCK_THREAD_CPUTIME_ID)) {
                std::thread::sleep(Duration::from_nanos(rest));
            }
            let began = now();
            self.emulator.start_round();
            // The model may only run up to a time before which it has seen every arrival.
            let emptied = (!self.pause_for_stuck_worker(began) && self.read_ring()) & self.take_errands();
            if emptied {
                self.emulator.run_until(began);
            }
            if self.emulator.has_due() && self.backlog.has_room() {
                let began = now();
                let refused = self.injector.send(self.emulator.start_batch(began));
                let ended = now();
                self.backlog.note_sent(ended, self.emulator.finish_batch(began, ended, refused));
                // A frame that was refused may or may not have used up the number of a timestamp.
                if refused != 0 {
                    self.emulator.forget_timestamps();
                    self.injector.restart_timestamps().ok();
                }
            }
            if self.emulator.next_chores().is_some_and(|time| time <= began) {
                self.emulator.do_chores(now);
            }
            let rest = self.backlog.rest(began);
            self.settle(began);
            self.emulator.take_mtu_errors().for_each(|error| self.exits.mtu_errors.send(error));
            self.give_errands();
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

    fn settle(&mut self, now: Nanos) {
        while let Some((pieces, receipt)) = self.backlog.next_receipt(now) {
            self.emulator.settle(pieces, receipt);
        }
        if self.emulator.awaits_timestamps() {
            self.take_timestamps(now);
        }
    }

    fn take_timestamps(&mut self, now: Nanos) {
        let is_due = now >= self.unstamped_settled_at + BETWEEN_LOOKS;
        let is_drained = is_due && self.injector.is_drained();
        let offset = unix_at_zero();
        self.injector.take_timestamps(|request, unix_ns| {
            // A step of the time of day must not put it in the future.
            let left = Nanos::try_from(unix_ns - offset).unwrap_or(0).min(clock::now());
            self.emulator.take_timestamp(request, left);
        });
        if is_due {
            self.unstamped_settled_at = now;
            self.emulator.settle_unstamped(clock::now(), is_drained, || self.exits.qdisc_drops.sample());
        }
    }

    /// Brings the counters up to date, unless more is to be sent very soon. Returns when to look at them again.
    fn pause(&mut self, resuming: Option<Nanos>) -> Option<Nanos> {
        let now = now();
        self.backlog.pause(now, resuming);
        self.settle(now);
        self.backlog.next_deadline(now).or(self.emulator.awaits_timestamps().then_some(now + BETWEEN_LOOKS))
    }

    /// Leaving the ring unread makes the classifier let traffic pass, which would otherwise wait for that worker.
    fn pause_for_stuck_worker(&self, now: Nanos) -> bool {
        let is_stuck = |door: &Door| (1..now.saturating_sub(TOO_LATE)).contains(&door.waited_for_since.load(SeqCst));
        let is_any_stuck = self.doors.iter().any(is_stuck);
        if is_any_stuck {
            std::thread::sleep(Duration::from_millis(1));
        }
        is_any_stuck
    }

    /// True if no more are waiting.
    fn take_errands(&mut self) -> bool {
        if self.seat.workers == 1 {
            return true;
        }
        self.doors[self.seat.index].waited_for_since.store(0, SeqCst);
        let accounts = self.emulator.accounts();
        accounts.held_elsewhere = POOL.exchange(&mut self.pooled, accounts.held());
        self.handed.try_recv().into_iter().flatten().for_each(|errand| self.emulator.run_errand(errand));
        self.handed.is_empty()
    }

    fn give_errands(&mut self) {
        for (worker, door) in self.doors.iter().enumerate() {
            if self.emulator.has_errands_for(worker) && door.errands.len() < MOST_ERRANDS {
                door.waited_for_since.compare_exchange(0, now(), SeqCst, SeqCst).ok();
                door.errands.send(self.emulator.errands_for(worker)).ok();
                door.bell.write(1).ok();
            }
        }
    }

    /// True if the ring is empty now.
    fn read_ring(&mut self) -> bool {
        let (mut records, mut bytes) = (0, 0);
        let emptied = loop {
            let Some(length) = self.ring.read(|record, taken| {
                self.emulator.handle_record(record, taken);
                taken.len()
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
        let (ring, bell) = (&self.ring, &self.doors[self.seat.index].bell);
        let sleep = |at_most, awake_by| {
            ring.promise_to_read_by(awake_by);
            let ran_out = waiting::sleep(ring.as_fd(), bell, at_most);
            ring.promise_to_read_by(0);
            ran_out
        };
        let deadline = self.emulator.next_deadline().into_iter().chain(recheck).min();
        let is_sooner = |&time: &Nanos| deadline.is_none_or(|deadline| time + CLEAR_OF_DEADLINE < deadline);
        if let Some(time) = self.emulator.next_chores().filter(is_sooner) {
            sleep(Some(time.saturating_sub(now())), time);
        } else if let Some(deadline) = deadline {
            waiting::wait_for(deadline, &mut self.pacer, |span, end| sleep(Some(span), end));
        } else if sleep((self.bytes_read >= WORTH_RETURNING).then_some(IDLE), Nanos::MAX) {
            self.emulator.shrink();
            crate::allocator::return_freed_memory();
            self.bytes_read = 0;
        }
    }
}
