//! Tells the classifier where each wire's frames go, and makes the wires' interfaces take all frames.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use aya::maps::{HashMap, MapData};
use dummynet_model::rule::PipeNumber;
use dummynet_model::{MICROSECOND, Nanos};
use ipfw::{Tag, WireEnd};

use super::abi::WireExit;
use super::netlink::Link;
use super::node_settings::NodeSettings;
use super::selector::slack;

pub(super) type WireMap = HashMap<MapData, [u32; 2], WireExit>;

/// One direction of a wire.
#[derive(Clone, PartialEq)]
pub(crate) struct Crossing {
    pub from: WireEnd,
    pub to: WireEnd,
    pub pipe: PipeNumber,
    pub least_delay: Nanos,
}

pub(super) struct Wires {
    map: WireMap,
    installed: BTreeMap<[u32; 2], WireExit>,
    /// The interfaces that have an end.
    pub interfaces: BTreeSet<u32>,
    settings: Arc<NodeSettings>,
    pub problems: BTreeSet<String>,
}

impl Wires {
    pub(super) fn new(map: WireMap, settings: Arc<NodeSettings>) -> Self {
        Self { map, installed: BTreeMap::new(), interfaces: BTreeSet::new(), settings, problems: BTreeSet::new() }
    }

    pub(super) fn install(&mut self, crossings: &[Crossing], links: &[Link]) -> Result<()> {
        let by_name: BTreeMap<_, _> = links.iter().map(|link| (&link.name, link.index)).collect();
        self.problems.clear();
        let mut locate = |WireEnd { interface, tag, .. }: &WireEnd| {
            let index = by_name.get(interface);
            self.problems
                .extend(index.is_none().then(|| format!("a wire is cut until there is an interface {interface}")));
            let tag = match tag {
                Tag::Whole => 0,
                Tag::Vlan(id) => WireExit::VLAN_TAG | id,
                Tag::Mpls(label) => WireExit::MPLS_TAG | label,
            };
            Some([*index?, tag])
        };
        let mut wanted = BTreeMap::new();
        for Crossing { from, to, pipe, least_delay } in crossings {
            let (Some(start), Some(end)) = (locate(from), locate(to)) else { continue };
            let addressing = match (to.next_hop, to.tag) {
                (Some(_), _) => WireExit::TO_NEXT_HOP,
                (None, Tag::Mpls(_)) if from.interface == to.interface => WireExit::TO_SENDER,
                _ => 0,
            };
            let (slack_us, next_hop) = ((slack(*least_delay) / MICROSECOND) as u32, to.next_hop.unwrap_or_default());
            wanted.insert(start, WireExit { end, pipe: *pipe, slack_us, next_hop, addressing });
        }
        for gone in self.installed.keys().filter(|start| !wanted.contains_key(*start)) {
            self.map.remove(gone).ok();
        }
        for (start, exit) in wanted.iter().filter(|&(start, exit)| self.installed.get(start) != Some(exit)) {
            self.map.insert(start, exit, 0)?;
        }
        self.installed = wanted;
        self.open_interfaces(links);
        Ok(())
    }

    /// Brings the wires' interfaces up. It does so once for each, so that the administrator can take it down again.
    fn open_interfaces(&mut self, links: &[Link]) {
        let before = std::mem::replace(&mut self.interfaces, self.installed.keys().map(|start| start[0]).collect());
        for link in links.iter().filter(|link| self.interfaces.contains(&link.index) && !before.contains(&link.index)) {
            if let Err(error) = self.settings.make_promiscuous(link) {
                self.problems.insert(format!("{} cannot be made to take a wire's frames: {error}", link.name));
            }
        }
        before.difference(&self.interfaces).for_each(|&index| self.settings.restore_interface(index));
    }
}
