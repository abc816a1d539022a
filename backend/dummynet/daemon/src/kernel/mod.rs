//! The engine's side of the kernel.

pub(crate) mod abi;
mod cgroup_probe;
mod coverage;
mod devices;
mod gates;
mod hooks;
mod injector;
mod interest;
mod interface_tables;
mod interfaces;
mod loopback_witness;
mod mapped;
mod mtu_errors;
mod netlink;
mod node_settings;
mod packet_socket;
mod private_device;
pub(crate) mod privileges;
mod qdisc_drops;
mod receive_ring;
mod refusal;
mod ring;
mod selector;
mod steering;
mod trials;
mod wires;
mod witness;

use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use aya::maps::{Map, MapError};
use aya::{Btf, Ebpf, EbpfLoader};
use nix::sys::resource::{RLIM_INFINITY, Resource, setrlimit};

use abi::{BATCH, INJECTORS, MOST_WORKERS, OriginSlot, Reader, SHARED_TABLES};
pub(crate) use cgroup_probe::{CgroupProbe, NO_SOCKET_CGROUPS};
pub(crate) use coverage::{Coverage, Covered, Fitness, WantedAttachments};
pub(crate) use hooks::Attach;
use hooks::Hooks;
pub(crate) use injector::Injector;
use interface_tables::InterfaceTables;
pub(crate) use interfaces::Interfaces;
pub(crate) use loopback_witness::{LoopbackWitnesses, enter_own_network};
use mtu_errors::MtuErrors;
use netlink::LinkEvents;
pub(crate) use node_settings::NodeSettings;
pub(crate) use packet_socket::{Inbox, Outgoing, PacketSocket, Received, receive_descriptor};
use private_device::PrivateDevice;
use qdisc_drops::QdiscDrops;
pub(crate) use refusal::Unverified;
pub(crate) use ring::Ring;
pub(crate) use selector::Selector;
pub(crate) use steering::{Miss, Steering};
use trials::{TrialSockets, Verdicts};
pub(crate) use wires::Crossing;
pub(crate) use witness::WitnessSocket;

static CLASSIFIER: &[u8] = aya::include_bytes_aligned!(concat!(env!("OUT_DIR"), "/classifier.o"));
const KERNEL_TYPES: &str = "/sys/kernel/btf/vmlinux";
const LRU_ENTRIES_OF_CPU: u32 = 128;

pub(crate) struct Kernel {
    pub interfaces: Interfaces,
    pub steering: Steering,
    pub exits: Exits,
    /// The ring and the injector of each worker.
    pub ends: Vec<(Ring, Injector)>,
}

/// What the workers share, to see their packets out of the kernel.
#[derive(Clone)]
pub(crate) struct Exits {
    pub witnesses: WitnessSocket,
    pub qdisc_drops: QdiscDrops,
    pub mtu_errors: MtuErrors,
}

impl Kernel {
    pub(crate) fn load(attach: Attach, workers: usize, settings: &Arc<NodeSettings>) -> Result<Self> {
        let types = prepare_loading()?;
        let device = PrivateDevice::create()?;
        // With that device, this is the namespace's only engine.
        settings.restore_all();

        // The last socket is for ICMP errors.
        let (sockets, cookies): (Vec<_>, Vec<_>) =
            (0..=workers).map(|_| injector::open_socket()).collect::<Result<_>>()?;
        let injector_cookies: [u64; INJECTORS] = std::array::from_fn(|place| cookies[place.min(workers)]);
        let (witness_socket, witness_cookie) = injector::open_socket()?;
        let namespace = std::fs::metadata("/proc/self/ns/net")?.ino() as u32;
        let (mut loader, count) = (EbpfLoader::new(), workers as u32);
        let rings = Vec::from_iter((0..MOST_WORKERS).map(|worker| format!("ring{worker}")));
        rings[workers..].iter().for_each(|unused| _ = loader.map_max_entries(unused, 1));
        // Each CPU keeps some of a map's free entries to itself, and the others must not have to evict for that.
        let spare_entries = LRU_ENTRIES_OF_CPU * (aya::util::nr_cpus().map_err(|(_, error)| error)? as u32 + 2);
        for (table, places) in SHARED_TABLES {
            loader.map_max_entries(table, places + spare_entries);
        }
        let trial_sockets = TrialSockets::open()?;
        let mut bpf = loader
            .override_global("trial_ports", &trial_sockets.ports, true)
            .override_global("workers", &count, true)
            .btf(Some(&types))
            .override_global("injector_cookies", &injector_cookies, true)
            .override_global("witness_cookie", &witness_cookie, true)
            .override_global("home_namespace", &namespace, true)
            .override_global("private_device", &device.index, true)
            .load(CLASSIFIER)
            .map_err(refusal::of_call)?;
        let owners = mapped::map(&bpf, "owners")?;
        let origins: &[[OriginSlot; BATCH]; INJECTORS] = mapped::map(&bpf, "origins")?;
        let readers: &[Reader; MOST_WORKERS] = mapped::map(&bpf, "readers")?;
        let interest = mapped::map(&bpf, "interest")?;
        let verdicts = Verdicts(mapped::map(&bpf, "verdicts")?);
        hooks::load_programs(&mut bpf)?;
        trial_sockets.attach_filter(&mut bpf)?;
        let cgroup_probe = CgroupProbe::load(&mut bpf)?;

        let injector = |(number, socket)| Injector::new(socket, device.index, origins, number);
        let mut injectors = sockets.into_iter().enumerate().map(injector).collect::<Result<Vec<_>>>()?;
        let witnesses = WitnessSocket::new(witness_socket, device.index, mapped::map(&bpf, "witnesses")?);
        let exits = Exits {
            mtu_errors: MtuErrors::spawn(injectors.remove(workers), witnesses.clone(), settings.clone())?,
            qdisc_drops: QdiscDrops::spawn(device.index)?,
            witnesses,
        };
        let ends = injectors.into_iter().enumerate().map(|(worker, injector)| {
            Ok((Ring::new(take_map(&mut bpf, &rings[worker])?, &readers[worker], owners, verdicts), injector))
        });
        let ends = ends.collect::<Result<_>>()?;

        let kinds = mapped::map(&bpf, "kinds")?;
        let coverage = Coverage::new(LinkEvents::subscribe()?).map(Arc::new)?;
        let steering = Steering::new(&mut bpf, owners, interest, kinds, coverage.clone(), cgroup_probe)?;
        let tables = InterfaceTables::new(&mut bpf, kinds)?;
        let wires = wires::Wires::new(take_map(&mut bpf, "wires")?, settings.clone());
        let interfaces = Interfaces::new(Hooks::new(bpf, attach, device)?, coverage, tables, wires)?;
        Ok(Self { interfaces, steering, exits, ends })
    }
}

/// Has the verifier look at the classifier, without a device and without attaching it anywhere.
pub(crate) fn verify() -> Result<()> {
    let types = prepare_loading()?;
    let mut loader = EbpfLoader::new();
    let rings = Vec::from_iter((0..MOST_WORKERS).map(|worker| format!("ring{worker}")));
    rings.iter().for_each(|ring| _ = loader.map_max_entries(ring, 1));
    loader.override_global("workers", &1u32, true).btf(Some(&types));
    hooks::load_programs(&mut loader.load(CLASSIFIER).map_err(refusal::of_call)?)
}

/// Returns the kernel's types.
fn prepare_loading() -> Result<Btf> {
    let types = Btf::from_sys_fs().map_err(|_| {
        anyhow!(
            "the kernel's type information (BTF) is not at {KERNEL_TYPES}; \
                 mount sysfs, or boot a kernel built with CONFIG_DEBUG_INFO_BTF"
        )
    })?;
    // Linux 5.10 counts maps and programs as locked memory. If this is not allowed, loading says so.
    setrlimit(Resource::RLIMIT_MEMLOCK, RLIM_INFINITY, RLIM_INFINITY).ok();
    Ok(types)
}

fn take_map<T: TryFrom<Map, Error = MapError>>(bpf: &mut Ebpf, name: &str) -> Result<T> {
    let map = bpf.take_map(name).with_context(|| format!("the classifier has no map {name}"))?;
    map.try_into().with_context(|| format!("the classifier's {name} is not laid out as the daemon's"))
}
