//! The control side: from a line on the socket to a committed change.

mod draft;
mod engine;
mod journal;
mod plan;
mod ruleset;
mod slivers;
mod socket;

pub(crate) use engine::Engine;
pub(crate) use socket::{listen, lock, serve};

#[cfg(test)]
mod tests;
