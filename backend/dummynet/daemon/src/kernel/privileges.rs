//! The capabilities that the engine needs to start, and the few that it keeps.

use anyhow::{Context, Result, ensure};
use caps::Capability::{self, CAP_BPF, CAP_NET_ADMIN, CAP_NET_RAW, CAP_PERFMON, CAP_SYS_ADMIN, CAP_SYS_NICE};
use caps::{CapSet, CapsHashSet};

/// The capabilities needed to start, each with what stands in for it on a kernel that does not know it.
const TO_START: [[Capability; 2]; 4] =
    [[CAP_NET_ADMIN; 2], [CAP_NET_RAW; 2], [CAP_PERFMON, CAP_SYS_ADMIN], [CAP_BPF, CAP_SYS_ADMIN]];

/// What the control side keeps, to attach to later interfaces and to write the classifier's maps.
pub(crate) const FOR_CONTROL: &[[Capability; 2]] = &[[CAP_NET_ADMIN; 2], [CAP_BPF, CAP_SYS_ADMIN]];
/// What a worker keeps, to send with a mark.
pub(crate) const FOR_PACKETS: &[[Capability; 2]] = &[[CAP_NET_ADMIN; 2]];

/// What the governor keeps, to set the priority of topologies' threads.
pub(crate) const FOR_GOVERNOR: &[[Capability; 2]] = &[[CAP_SYS_NICE; 2]];

/// Names what is missing before anything is touched.
pub(crate) fn check() -> Result<()> {
    let held = caps::read(None, CapSet::Effective)?;
    let missing = TO_START.iter().filter(|either| !either.iter().any(|capability| held.contains(capability)));
    let missing: Vec<_> = missing.map(|[capability, _]| capability.to_string()).collect();
    ensure!(missing.is_empty(), "this process lacks {}; run it as root", missing.join(", "));
    Ok(())
}

/// Gives up all other capabilities for good, in the calling thread and those that it starts.
pub(crate) fn keep_only(needed: &[[Capability; 2]]) -> Result<()> {
    let drop_the_rest = || -> Result<()> {
        let held = caps::read(None, CapSet::Effective)?;
        let first_held = |either: &[Capability; 2]| either.iter().copied().find(|capability| held.contains(capability));
        let kept: CapsHashSet = needed.iter().filter_map(first_held).collect();
        nix::sys::prctl::set_no_new_privs()?;
        // This takes a capability that we may lack. It bounds only programs that we might run, and we run none.
        caps::clear(None, CapSet::Bounding).ok();
        caps::clear(None, CapSet::Inheritable)?;
        caps::set(None, CapSet::Effective, &kept)?;
        Ok(caps::set(None, CapSet::Permitted, &kept)?)
    };
    drop_the_rest().context("cannot drop the capabilities that are no longer needed")
}
