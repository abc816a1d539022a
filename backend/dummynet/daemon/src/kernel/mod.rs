//! The engine's side of the kernel.

pub(crate) mod abi;
mod cgroup_probe;
mod coverage;
mod gates;
mod hooks;
mod injector;
mod interest;
mod interfaces;
mod mapped;
mod netlink;
mod packet_socket;
mod private_device;
pub(crate) mod privileges;
mod refusal;
mod ring;
mod selector;
mod steering;
mod wires;
mod witness;

use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use aya::maps::{Map, MapError};
use aya::{Btf, Ebpf, EbpfLoader};
use nix::sys::resource::{RLIM_INFINITY, Resource, setrlimit};

use abi::{BATCH, MOST_WORKERS, OriginSlot, Reader};
pub(crate) use cgroup_probe::{CgroupProbe, NO_SOCKET_CGROUPS};
pub(crate) use coverage::{Coverage, Covered, Fitness, Wishes};
pub(crate) use hooks::Attach;
use hooks::Hooks;
pub(crate) use injector::Injector;
pub(crate) use interfaces::Interfaces;
use netlink::LinkEvents;
pub(crate) use packet_socket::{Inbox, Outgoing, PacketSocket, Received, receive_descriptor};
use private_device::PrivateDevice;
pub(crate) use refusal::Unverified;
pub(crate) use ring::Ring;
pub(crate) use selector::Selector;
pub(crate) use steering::{Misses, Steering};
pub(crate) use wires::Crossing;
pub(crate) use witness::WitnessSocket;

const KERNEL_TYPES: &str = "/sys/kernel/btf/vmlinux";

pub(crate) struct Kernel {
    pub interfaces: Interfaces,
    pub steering: Steering,
    pub witnesses: WitnessSocket,
    /// For each worker.
    pub ends: Vec<(Ring, Injector)>,
}

impl Kernel {
    pub(crate) fn load(attach: Attach, workers: usize) -> Result<Self> {
        let types = Btf::from_sys_fs().map_err(|_| {
            anyhow!(
                "the kernel's type information (BTF) is not at {KERNEL_TYPES}; \
                 mount sysfs, or boot a kernel built with CONFIG_DEBUG_INFO_BTF"
            )
        })?;
        // Linux 5.10 counts maps and programs as locked memory. If this is not allowed, loading says so.
        setrlimit(Resource::RLIMIT_MEMLOCK, RLIM_INFINITY, RLIM_INFINITY).ok();
        let device = PrivateDevice::create()?;
        let (socket, cookie) = injector::open_socket()?;
        let (witness_socket, witness_cookie) = injector::open_socket()?;
        let namespace = std::fs::metadata("/proc/self/ns/net")?.ino() as u32;
        let (mut loader, count) = (EbpfLoader::new(), workers as u32);
        let rings = Vec::from_iter((0..MOST_WORKERS).map(|worker| format!("ring{worker}")));
        rings[workers..].iter().for_each(|unused| _ = loader.map_max_entries(unused, 1));
        let mut bpf = loader
            .override_global("workers", &count, true)
            .btf(Some(&types))
            .override_global("injector_cookie", &cookie, true)
            .override_global("witness_cookie", &witness_cookie, true)
            .override_global("home_namespace", &namespace, true)
            .load(aya::include_bytes_aligned!(concat!(env!("OUT_DIR"), "/classifier.o")))
            .map_err(refusal::of_call)?;
        let owners = mapped::map(&bpf, "owners")?;
        let origins: &[[OriginSlot; BATCH]; MOST_WORKERS] = mapped::map(&bpf, "origins")?;
        let readers: &[Reader; MOST_WORKERS] = mapped::map(&bpf, "readers")?;
        let interest = mapped::map(&bpf, "interest")?;
        hooks::load_programs(&mut bpf)?;
        let cgroup_probe = CgroupProbe::load(&mut bpf)?;
        let witnesses = WitnessSocket::new(witness_socket, device.index, mapped::map(&bpf, "witnesses")?);
        let ends = (0..workers).map(|worker| {
            let ring = Ring::new(take_map(&mut bpf, &rings[worker])?, &readers[worker], owners);
            Ok((ring, Injector::new(socket.try_clone()?, device.index, origins, worker)?))
        });
        let ends = ends.collect::<Result<_>>()?;
        let kinds = mapped::map(&bpf, "kinds")?;
        let coverage = Coverage::new(LinkEvents::subscribe()?).map(Arc::new)?;
        let steering = Steering::new(&mut bpf, owners, interest, kinds, coverage.clone(), cgroup_probe)?;
        let (addresses, guests) = (take_map(&mut bpf, "local_addresses")?, take_map(&mut bpf, "guests")?);
        let wires = wires::Wires::new(take_map(&mut bpf, "wires")?);
        let interfaces = Interfaces::new(Hooks::new(bpf, attach, device)?, coverage, addresses, guests, kinds, wires)?;
        Ok(Self { interfaces, steering, witnesses, ends })
    }
}

fn take_map<T: TryFrom<Map, Error = MapError>>(bpf: &mut Ebpf, name: &str) -> Result<T> {
    let map = bpf.take_map(name).with_context(|| format!("the classifier has no map {name}"))?;
    map.try_into().with_context(|| format!("the classifier's {name} is not laid out as the daemon's"))
}
