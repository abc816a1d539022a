//! Emulates the pipes of slivers and of the administrator, on the packets that the classifier intercepts.
//!
//! - A [`worker`] is a thread with one [`shard`] of the pipes. Other threads reach the workers through [`workers`],
//!   and [`distribution`] says which of them an update concerns.
//! - Its [`emulator`] carries each [`packet`] from the ring to the [`outbox`], in modelled time.
//! - The [`router`] finds the next pipe, with [`sliver_links`] and [`headers`], and [`path`] records those crossed.
//! - [`pipes`] runs the models. [`shares`], [`timers`] and [`round_robin`] keep one owner from delaying another.
//! - [`joining`] puts datagrams that are due together into one packet, which costs the kernel far less.
//! - [`handlers`] and [`spill`] pass packets to outside programs and to disks.

mod distribution;
mod emulator;
mod handlers;
mod headers;
mod joining;
mod outbox;
mod packet;
mod path;
mod pipes;
mod round_robin;
mod router;
mod shard;
mod shares;
mod sliver_links;
mod spill;
mod timers;
mod worker;
mod workers;

pub(crate) use emulator::{BuiltPipe, DropSample, MtuError, RealQueue, Update};
pub(crate) use handlers::{Attachment, HandlerCounts, HandlerVerdict, MOST_OPEN, Notice};
pub(crate) use headers::Surroundings;
pub(crate) use joining::Handling;
pub(crate) use pipes::{Counters, PipeId, Space};
pub(crate) use router::Routing;
pub(crate) use spill::Disks;
pub(crate) use workers::Workers;
