//! The packet path. Only `worker` touches the clock and the kernel.

mod accounts;
mod changes;
mod checksum;
mod duty;
mod emulator;
mod frame;
mod lateness;
mod outbox;
mod pacer;
mod pipes;
mod store;
mod taps;
mod tuning;
mod worker;

pub(crate) use emulator::Update;
pub(crate) use frame::Piece;
pub(crate) use pipes::{Counters, PipeId};
pub(crate) use taps::TapOrder;
pub(crate) use worker::{Worker, now, spawn, unix_now};
