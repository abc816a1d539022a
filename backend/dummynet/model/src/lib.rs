//! What happens to a packet, as arithmetic: no clock, no I/O, no packet bytes.
//!
//! - [`rule`] and [`matcher`] decide which pipe a [`Flow`] enters.
//! - A [`Pipe`] passes each segment through a queue, a link and a delay line. Give it arrivals with
//!   [`Pipe::handle_packet`], draw [`Event`]s with [`Pipe::poll`], and come back at [`Pipe::next_deadline`].
//!
//! Time and seed are arguments, so the same input gives the same fates, live or in a test.

#![forbid(unsafe_code)]

mod config;
mod delay_line;
mod flow;
mod link;
pub mod matcher;
mod packet;
mod pipe;
mod queue;
mod random;
pub mod rule;

pub use config::{PipeConfig, QueueLimit};
pub use flow::{Direction, Flow, Ports, SliverId, protocol};
pub use packet::{DropCause, Event, Packet, Span};
pub use pipe::{Drops, Pipe, Totals};
pub use random::Probability;

/// A moment on the caller's monotonic clock, or a duration.
pub type Nanos = u64;

pub const MICROSECOND: Nanos = 1_000;
pub const MILLISECOND: Nanos = 1_000_000;
pub const SECOND: Nanos = 1_000_000_000;
