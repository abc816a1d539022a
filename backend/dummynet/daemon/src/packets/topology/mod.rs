//! A topology's packets. Each topology has a thread of its own, so that nothing its user does holds up another.
//!
//! Every host's interface ends in one network namespace, the hub, whose packet socket the user has passed to us.
//!
//! - [`network`] takes a packet from hop to hop in modelled time, as a parcel of [`parcels`].
//! - [`ip`] reads a packet, and writes what a router answers.
//! - [`crossing`] is what engines say to each other, and [`tunnel`] carries that.
//! - [`thread`] has the I/O, at the priority that the [`governor`] allows.

mod crossing;
mod governor;
mod ip;
mod network;
mod parcels;
mod thread;
mod tunnel;

pub(crate) use crossing::Placement;
pub(crate) use governor::Governor;
pub(crate) use network::{Alteration, Layout, Network, Stage, Survey, Wiring};
pub(crate) use thread::{Runner, set_node_memory};
pub(crate) use tunnel::{FleetId, Tunnel, TunnelSettings};
