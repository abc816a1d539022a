//! The control side: from a line on the socket to a committed change.

mod draft;
mod dump;
mod engine;
mod handler_socket;
mod journal;
mod packet_path;
mod peers;
mod plan;
mod prebuilt;
mod ruleset;
mod slivers;
mod socket;
mod state_dir;
pub(crate) mod topologies;

pub(crate) use engine::Engine;
pub(crate) use handler_socket::converse as serve_handler;
pub(crate) use packet_path::PacketPath;
pub(crate) use peers::Peers;
pub(crate) use prebuilt::PrebuiltSets;
pub(crate) use socket::{listen, lock, serve, serve_requests};
pub(crate) use state_dir::StateDir;
pub(crate) use topologies::{NodeAccess, Topologies, serve_topology_requests};

#[cfg(test)]
pub(crate) mod tests;
