//! Each link model against its theory, in virtual time, from the words that a user would write.

mod faults;
mod framing;
mod jitter;
mod mixtures;
mod performance;
mod queues;
mod recordings;
mod states;
mod support;
mod tables;
mod wifi;
