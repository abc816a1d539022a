//! Puts the classifier's programs on one interface, ahead of the administrator's filters.

use anyhow::{Context, Result, bail};
use aya::Ebpf;
use aya::programs::tc::{self, NlOptions, SchedClassifierLink, TcAttachOptions};
use aya::programs::{LinkOrder, ProgramFd, SchedClassifier, SocketFilter, TcAttachType};

use super::netlink::{self, Link};
use super::private_device::{self, PrivateDevice};
use super::refusal;

/// Filters of another kind may hold the first few.
const PRIORITIES: std::ops::RangeInclusive<u16> = 1..=16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Attach {
    /// tcx where the kernel has it, otherwise clsact
    Auto,
    Tcx,
    Clsact,
}

type Programs = &'static [(&'static str, TcAttachType)];
const ETHERNET: Programs = &[("dummynet_in", TcAttachType::Ingress), ("dummynet_out", TcAttachType::Egress)];
const WITHOUT_ETHERNET: Programs =
    &[("dummynet_ip_in", TcAttachType::Ingress), ("dummynet_ip_out", TcAttachType::Egress)];
const LOOPBACK: Programs = &[("dummynet_ip_out", TcAttachType::Egress)];
const PRIVATE: Programs = &[("dummynet_back", TcAttachType::Egress), ("dummynet_seen", TcAttachType::Ingress)];

/// The programs on one interface. Dropping it takes them off.
pub(super) struct Hook {
    index: u32,
    links: Vec<SchedClassifierLink>,
    /// The programs that are clsact filters, which anyone with `tc` can remove.
    filters: Programs,
    made_qdisc: bool,
    /// A filter of the administrator's holds the first priority.
    pub comes_late: bool,
    /// Whether the hook was asked to outlast the engine, which only a clsact filter does.
    pub is_lasting: bool,
}

impl Hook {
    pub(super) fn is_in_place(&self) -> bool {
        let has_all = |names: Vec<String>| self.filters.iter().all(|(ours, _)| names.iter().any(|name| name == ours));
        self.filters.is_empty() || netlink::filter_names(self.index).is_ok_and(has_all)
    }
}

impl Drop for Hook {
    fn drop(&mut self) {
        self.links.clear();
        if self.made_qdisc {
            // This fails only when the interface or the qdisc has gone already.
            netlink::delete_clsact_if_empty(self.index).ok();
        }
    }
}

pub(super) struct Hooks {
    bpf: Ebpf,
    pub uses_tcx: bool,
    /// The private device's hook. It is never detached, but goes with its device after the last packet has been
    /// re-injected.
    private_hook: Option<Hook>,
    pub device: PrivateDevice,
}

pub(super) fn load_programs(bpf: &mut Ebpf) -> Result<()> {
    for (name, _) in [ETHERNET, WITHOUT_ETHERNET, PRIVATE].concat() {
        program(bpf, name)?.load().map_err(|error| refusal::of_program(name, error))?;
    }
    Ok(())
}

fn program<'a>(bpf: &'a mut Ebpf, name: &str) -> Result<&'a mut SchedClassifier> {
    Ok(bpf.program_mut(name).with_context(|| format!("the classifier has no program {name}"))?.try_into()?)
}

impl Hooks {
    /// Finds out on the private device which way of attaching the kernel has.
    pub(super) fn new(bpf: Ebpf, attach: Attach, device: PrivateDevice) -> Result<Self> {
        let index = device.index;
        let mut hooks = Self { bpf, uses_tcx: attach != Attach::Clsact, private_hook: None, device };
        let mut hook = hooks.attach_programs(index, private_device::NAME, PRIVATE, hooks.uses_tcx);
        if hook.is_err() && attach == Attach::Auto {
            hooks.uses_tcx = false;
            hook = hooks.attach_programs(index, private_device::NAME, PRIVATE, false);
        }
        hooks.private_hook = Some(hook.context(match hooks.uses_tcx {
            true => "the kernel lacks tcx; use --attach clsact",
            false => "cannot attach by clsact; the kernel needs CONFIG_NET_SCH_INGRESS and CONFIG_NET_CLS_BPF",
        })?);
        Ok(hooks)
    }

    /// Attaches the classifier. Returns `None` for an interface that carries no IP.
    pub(super) fn attach(&mut self, link: &Link, is_lasting: bool) -> Result<Option<Hook>> {
        let uses_tcx = self.uses_tcx;
        let programs = match link.hardware {
            libc::ARPHRD_ETHER => ETHERNET,
            libc::ARPHRD_LOOPBACK => LOOPBACK,
            libc::ARPHRD_CAN | libc::ARPHRD_IEEE80211_RADIOTAP => return Ok(None),
            _ => WITHOUT_ETHERNET,
        };
        let mut attach = |by_tcx| self.attach_programs(link.index, &link.name, programs, by_tcx);
        let mut hook = match uses_tcx && is_lasting {
            true => attach(false).or_else(|_| attach(true)),
            false => attach(uses_tcx),
        }?;
        hook.is_lasting = is_lasting;
        Ok(Some(hook))
    }

    fn attach_programs(&mut self, index: u32, interface: &str, programs: Programs, by_tcx: bool) -> Result<Hook> {
        let filters = if by_tcx { &[] } else { programs };
        let mut hook =
            Hook { index, links: Vec::new(), filters, made_qdisc: false, comes_late: false, is_lasting: false };
        if !by_tcx {
            hook.made_qdisc = prepare_clsact(index, interface, programs)?;
        } else if remove_stale_filters(interface, programs) {
            netlink::delete_clsact_if_empty(index).ok();
        }
        for &(name, side) in programs {
            let program = program(&mut self.bpf, name)?;
            let mut attach = |options| program.attach_with_options(interface, side, options);
            let id = if by_tcx {
                attach(TcAttachOptions::TcxOrder(LinkOrder::first()))?
            } else {
                let options = |priority| TcAttachOptions::Netlink(NlOptions { priority, ..NlOptions::default() });
                let mut attached = PRIORITIES.filter_map(|priority| Some((priority, attach(options(priority)).ok()?)));
                let (priority, id) = attached.next().context("no filter can be added")?;
                hook.comes_late |= priority > *PRIORITIES.start();
                id
            };
            hook.links.push(program.take_link(id)?);
        }
        Ok(hook)
    }
}

/// Adds the qdisc, or removes the filters that a killed engine left in it. Returns whether the qdisc is an engine's.
fn prepare_clsact(index: u32, interface: &str, programs: Programs) -> Result<bool> {
    let qdisc = netlink::qdiscs()?.into_iter().find(|qdisc| qdisc.interface == index && qdisc.holds_filters);
    match qdisc.as_ref().map(|qdisc| qdisc.kind.as_str()) {
        None => tc::qdisc_add_clsact(interface).map(|()| true).map_err(Into::into),
        Some("clsact") => Ok(remove_stale_filters(interface, programs)),
        Some(other) => bail!("its {other} qdisc has no egress hook; replace that qdisc with clsact"),
    }
}

fn remove_stale_filters(interface: &str, programs: Programs) -> bool {
    programs.iter().filter(|(name, side)| tc::qdisc_detach_program(interface, *side, name).is_ok()).count() > 0
}

pub(super) fn load_socket_filter(bpf: &mut Ebpf, name: &'static str) -> Result<ProgramFd> {
    let program = bpf.program_mut(name).with_context(|| format!("the classifier has no program {name}"))?;
    let filter: &mut SocketFilter = program.try_into()?;
    filter.load().map_err(|error| refusal::of_program(name, error))?;
    Ok(filter.fd()?.try_clone()?)
}
