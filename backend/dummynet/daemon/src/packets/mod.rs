//! The packet path. Only the threads' own files touch the clock and the kernel, and only `spill::disks` a disk.

mod accounts;
mod changes;
mod checksum;
mod clock;
mod duty;
mod emulator;
mod frame;
mod handlers;
mod headers;
mod lateness;
mod outbox;
mod pacer;
mod pipes;
mod router;
mod seat;
mod spill;
mod store;
mod taps;
pub(crate) mod topology;
mod tuning;
mod waiting;
mod way;
mod worker;
mod workers;

pub(crate) use clock::{now, unix_at_zero, unix_now};
pub(crate) use emulator::{Fresh, Update};
pub(crate) use frame::Piece;
pub(crate) use handlers::{Attachment, HandlerCounts, MOST_OPEN, Notice, Ruling};
pub(crate) use headers::Surroundings;
pub(crate) use pipes::{Counters, PipeId, Space};
pub(crate) use router::Routing;
pub(crate) use spill::Disks;
pub(crate) use taps::TapOrder;
pub(crate) use tuning::return_freed_memory;
pub(crate) use workers::Workers;
