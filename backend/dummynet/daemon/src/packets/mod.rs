//! The packet path: what happens to a packet between its interception and its re-injection.
//!
//! Two kinds of thread emulate packets, and both are built from the same parts.
//!
//! - [`links`] has the workers, which run the pipes of slivers and of the administrator.
//! - [`topology`] has one thread for each topology, which carries packets from host to host.
//! - [`core`] has what both do with a packet: store it, charge for it, schedule it, batch it and judge its lateness.
//! - [`thread`] has what both do with the machine: read clocks, send, sleep and ask for priority.
//!
//! Each thread runs the same loop: read arrivals, run the model up to now, send a batch of what is due, settle what
//! the kernel has finished with, and sleep until the next deadline. The logic takes the time as an argument and does
//! no I/O, so that tests drive it in virtual time. Only the threads' own files touch the clock and the kernel, and only
//! `links::spill::disks` touches a disk.

mod core;
mod links;
mod thread;
pub(crate) mod topology;

pub(crate) use self::core::frame::Piece;
pub(crate) use self::core::frame::datagrams::{Datagram, JoinedHeader};
pub(crate) use self::core::judge::Thresholds;
pub(crate) use links::{
    Attachment, BuiltPipe, Counters, Disks, DropSample, HandlerCounts, HandlerVerdict, Handling, MOST_OPEN, MtuError,
    Notice, PipeId, RealQueue, Routing, Space, Surroundings, Update, Workers,
};
pub(crate) use thread::backlog::Witnesses;
pub(crate) use thread::clock::{now, unix_at_zero, unix_now};
pub(crate) use thread::tuning::{ask_for_short_slices, give_up_priority};
