//! What links and topologies share in handling packets. No I/O.
//!
//! In the order in which a packet meets them:
//!
//! - [`frame`] holds its bytes and cuts them into segments, with the help of [`changes`], [`checksum`] and [`icmp`].
//! - [`store`] keeps it while the model has only a handle, and charges it to its owner in [`accounts`].
//! - [`deadlines`] says which pipe is to be polled next.
//! - [`batch`] gathers what is due for one system call, and follows it until the kernel has finished with it.
//! - [`fidelity`] counts what the machine did to it: [`lateness`] is the histogram, and [`judge`] finds the episodes.
//! - [`taps`] copies it for a capture.
//!
//! What differs between links and topologies is a type parameter, so the sharing costs no indirect call.

pub(super) mod accounts;
pub(super) mod batch;
pub(super) mod changes;
pub(super) mod checksum;
pub(super) mod deadlines;
pub(super) mod fidelity;
pub(super) mod frame;
pub(super) mod icmp;
pub(super) mod judge;
mod lateness;
mod prefetch;
pub(super) mod store;
pub(super) mod taps;
