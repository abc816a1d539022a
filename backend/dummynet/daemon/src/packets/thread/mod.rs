//! What a link's worker and a topology's thread share in using the machine.
//!
//! - [`sender`] sends batches and settles them, once [`backlog`] has seen them through the kernel.
//! - [`waiting`] sleeps or spins until a deadline on the [`clock`], as the [`pacer`] advises.
//! - [`tuning`] asks the scheduler for priority, and [`cpu_budget`] keeps a real-time thread from being throttled.

pub(super) mod backlog;
pub(super) mod clock;
pub(super) mod cpu_budget;
pub(super) mod pacer;
pub(super) mod sender;
pub(super) mod tuning;
pub(super) mod waiting;
