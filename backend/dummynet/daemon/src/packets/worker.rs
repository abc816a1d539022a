//! The packet thread: reads the ring, runs the model, sends what is due, and sleeps.

use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use anyhow::Result;
use dummynet_model::masks::FlowReport;
use dummynet_model::rule::{HandlerNumber, PipeNumber};
use dummynet_model::{Nanos, SECOND};
use ipfw::protocol::{RulesetName, Usage};
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::time::ClockId;

use super::duty::Duty;
use super::emulator::{Emulator, Update};
use super::handlers::{Attachment, HandlerCounts};
use super::pacer::{Pacer, Wait};
use super::pipes::{Counters, PipeId};
use super::taps::{Gathered, TapOrder};
use super::tuning;
use crate::kernel::{Injector, Ring, privileges};

/// Each round reads more than it can send, so that a backlog forms where owners take turns and not in the ring.
const RECORDS_IN_ROUND: usize = 512;
const BYTES_IN_ROUND: usize = 512 << 10;
/// A large request reaches the thread in parts, between which packets move.
const ITEMS_IN_JOB: usize = 64;
/// With nothing to do for this long, the thread hands freed memory back.
const IDLE: Nanos = 2 * SECOND;

/// That takes milliseconds, so it is not worth it for less.
const WORTH_RETURNING: usize = 4 << 20;

type Job = Box<dyn FnOnce(&mut Emulator) + Send>;

/// The other threads' end. Each method returns once the packet thread has done it.
#[derive(Clone)]
pub(crate) struct Worker {
    jobs: Sender<Job>,
    bell: Arc<EventFd>,
    pub realtime: bool,
}

pub(crate) fn spawn(ring: Ring, injector: Injector) -> Result<Worker> {
    let (jobs, inbox) = mpsc::channel();
    let bell = Arc::new(EventFd::from_flags(EfdFlags::EFD_NONBLOCK | EfdFlags::EFD_CLOEXEC)?);
    let mut worker = Worker { jobs, bell: bell.clone(), realtime: false };
    tuning::keep_freed_memory();
    std::thread::Builder::new().name("packets".into()).spawn(move || {
        let (emulator, pacer, duty) = Default::default();
        PacketThread { ring, injector, inbox, bell, emulator, pacer, duty, bytes_read: 0 }.run()
    })?;
    worker.realtime = worker.call(|_| tuning::ask_for_real_time());
    worker.call(|_| privileges::keep_only(privileges::FOR_PACKETS))?;
    Ok(worker)
}

impl Worker {
    pub(crate) fn apply(&self, updates: Vec<Update>) {
        self.each(updates, Emulator::apply);
    }

    /// `None` for a pipe that does not exist.
    pub(crate) fn counters(&self, pipes: Vec<PipeId>) -> Vec<Option<Counters>> {
        self.each(pipes, Emulator::counters)
    }

    /// `None` for a pipe that does not exist.
    pub(crate) fn capture(&self, orders: Vec<TapOrder>) -> Vec<Option<Gathered>> {
        self.each(orders, Emulator::capture)
    }

    pub(crate) fn flows(&self, pipes: Vec<PipeId>) -> Vec<Vec<FlowReport>> {
        self.each(pipes, Emulator::flows)
    }

    /// False if the number is taken.
    pub(crate) fn attach(&self, handler: HandlerNumber, attachment: Attachment) -> bool {
        self.call(move |emulator| emulator.attach(handler, attachment))
    }

    pub(crate) fn handler_counts(&self) -> Vec<(HandlerNumber, HandlerCounts)> {
        self.call(|emulator| emulator.handler_counts())
    }

    pub(crate) fn take_moved(&self, ruleset: RulesetName) -> Vec<PipeNumber> {
        self.call(move |emulator| emulator.take_moved(ruleset))
    }

    pub(crate) fn usage(&self) -> Usage {
        self.call(|emulator| emulator.usage())
    }

    /// Sends everything that the engine holds.
    pub(crate) fn release_all(&self) {
        self.call(Emulator::release_all);
        while self.call(|emulator| emulator.has_due()) {}
    }

    fn each<T: Send + 'static, R: Send + 'static>(&self, items: Vec<T>, work: fn(&mut Emulator, T) -> R) -> Vec<R> {
        let (mut items, mut results) = (items.into_iter(), Vec::new());
        while items.len() > 0 {
            let part: Vec<_> = items.by_ref().take(ITEMS_IN_JOB).collect();
            results.append(&mut self.call(move |emulator| part.into_iter().map(|item| work(emulator, item)).collect()));
        }
        results
    }

    fn call<R: Send + 'static>(&self, job: impl FnOnce(&mut Emulator) -> R + Send + 'static) -> R {
        const ALIVE: &str = "the packet thread runs as long as the process";
        let (answer, answered) = mpsc::sync_channel(1);
        self.jobs.send(Box::new(move |emulator| answer.send(job(emulator)).expect("the caller waits"))).expect(ALIVE);
        self.bell.write(1).expect(ALIVE);
        answered.recv().expect(ALIVE)
    }
}

/// On the classifier's clock.
pub(crate) fn now() -> Nanos {
    read_clock(ClockId::CLOCK_MONOTONIC)
}

pub(crate) fn unix_now() -> i64 {
    read_clock(ClockId::CLOCK_REALTIME) as i64
}

/// What to add to a time of ours for the time since the Unix epoch.
pub(crate) fn unix_at_zero() -> i64 {
    unix_now() - now() as i64
}

pub(super) fn read_clock(clock: ClockId) -> Nanos {
    let time = clock.now().expect("Linux has this clock");
    time.tv_sec() as u64 * SECOND + time.tv_nsec() as u64
}

struct PacketThread {
    ring: Ring,
    injector: Injector,
    inbox: Receiver<Job>,
    bell: Arc<EventFd>,
    emulator: Emulator,
    pacer: Pacer,
    duty: Duty,
    /// Since freed memory was last handed back.
    bytes_read: usize,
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
            let emptied = self.read_ring();
            if emptied {
                self.emulator.run_until(began);
            }
            if self.emulator.has_due() {
                let began = now();
                let refused = self.injector.send(self.emulator.start_batch(began));
                self.emulator.finish_batch(began, now(), refused);
            }
            self.emulator.take_crowding().for_each(|(owner, is_crowded)| self.ring.set_crowded(owner, is_crowded));
            if let Ok(job) = self.inbox.try_recv() {
                job(&mut self.emulator);
            } else if emptied && !self.emulator.has_due() {
                self.wait();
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
        self.ring.note_alive();
        emptied
    }

    fn wait(&mut self) {
        let began = now();
        match self.emulator.next_deadline() {
            Some(deadline) if deadline <= began => {}
            Some(deadline) => match self.pacer.plan(began, deadline) {
                Wait::Spin => {
                    while now() < deadline {
                        std::hint::spin_loop();
                    }
                }
                Wait::SleepUntil(time) => {
                    if self.sleep(Some(time - began), time) {
                        self.pacer.note_overrun(now().saturating_sub(time));
                    }
                }
            },
            None => {
                if self.sleep((self.bytes_read >= WORTH_RETURNING).then_some(IDLE), Nanos::MAX) {
                    self.emulator.shrink();
                    tuning::return_freed_memory();
                    self.bytes_read = 0;
                }
            }
        }
    }

    /// True if the time ran out, with neither a packet nor a job coming first.
    fn sleep(&mut self, at_most: Option<Nanos>, awake_by: Nanos) -> bool {
        self.ring.promise_to_read_by(awake_by);
        let mut sources = [self.ring.as_fd(), self.bell.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        let woken = ppoll(&mut sources, at_most.map(|time| Duration::from_nanos(time).into()), None);
        self.ring.promise_to_read_by(0);
        if sources[1].any() == Some(true) {
            self.bell.read().ok();
        }
        woken == Ok(0)
    }
}
