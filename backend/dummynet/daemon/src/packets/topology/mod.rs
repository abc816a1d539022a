//! A topology's packets. Each topology has a thread of its own, so that nothing its user does holds up another.
//!
//! Every host's interface ends in one network namespace, the hub, whose packet socket the user has passed to us.
//!
//! - [`network`] carries a [`packet`] from hop to hop in modelled time.
//! - [`ip`] reads a packet, and writes what a router answers.
//! - [`messages`] is what engines say to each other, and [`tunnel`] carries that.
//! - [`thread`] has the I/O, at the priority that the [`governor`] allows.

mod governor;
mod ip;
mod messages;
mod network;
mod packet;
mod thread;
mod tunnel;

pub(crate) use governor::Governor;
pub(crate) use messages::Placement;
pub(crate) use network::{Alteration, HopPipe, Layout, Network, Survey, Wiring};
pub(crate) use thread::{TopologyHandle, set_node_memory};
pub(crate) use tunnel::{ClusterId, Tunnel, TunnelSettings};
