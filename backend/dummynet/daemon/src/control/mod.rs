//! The control side: from a line on the socket to a committed change.

mod draft;
mod dump;
mod engine;
mod handler_socket;
mod journal;
mod packet_path;
mod peers;
mod plan;
mod ruleset;
mod slivers;
mod socket;
mod state_dir;
mod stock;
pub(crate) mod topologies;

pub(crate) use engine::Engine;
pub(crate) use handler_socket::converse as take_handler;
pub(crate) use packet_path::PacketPath;
pub(crate) use socket::{listen, lock, serve, take_requests};
pub(crate) use state_dir::StateDir;
pub(crate) use stock::Stockroom;
pub(crate) use topologies::{Topologies, take_topology_requests};

#[cfg(test)]
pub(crate) mod tests;
