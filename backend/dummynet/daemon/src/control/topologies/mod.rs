//! The socket for topologies. It shares no lock with the rulesets, so a large map keeps no link waiting.

mod design;
mod plan;
#[cfg(test)]
pub(crate) mod rig;
mod settings;

use std::collections::{BTreeMap, HashMap};
use std::io::{self, BufReader, Read};
use std::num::NonZeroU32;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use dummynet_model::routes::NodeId;
use dummynet_model::{Nanos, SECOND};
use ipfw::protocol::CaptureOrder;
use ipfw::{Files, Quota, Recordings, Refusal, Status, parse_link_options};
use serde::Deserialize;
use serde_json::{Value, json};

use super::socket::lock;
use crate::kernel::{LoopbackWitnesses, PacketSocket, WitnessSocket, receive_descriptor};
use crate::packets::topology::{
    ClusterId, Governor, Network, Survey, TopologyHandle, Tunnel, TunnelSettings, set_node_memory,
};
use crate::packets::{Thresholds, Witnesses, give_up_priority, now, unix_at_zero, unix_now};
use design::{Design, EdgePipe};
use plan::{Change, Plan};
use settings::Settings;

/// The furthest ahead that a change may be timed.
const LONGEST_WAIT: Nanos = SECOND;

/// Changes, what their link options may cite, and whether to make them.
#[derive(Deserialize)]
struct ChangeSet {
    #[serde(default)]
    files: BTreeMap<String, String>,
    recordings: Option<PathBuf>,
    #[serde(default)]
    changes: Vec<Change>,
    #[serde(default)]
    check: bool,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
struct Allowance {
    memory: u64,
    pps: u32,
}

impl From<Allowance> for Quota {
    fn from(Allowance { memory, pps }: Allowance) -> Self {
        Self { memory, spill: 0, rate: NonZeroU32::new(pps) }
    }
}

#[derive(Deserialize)]
struct Up {
    id: u64,
    plan: String,
    seed: u64,
    quota: Allowance,
    /// This machine's name, and what the topology is known by on all of them.
    #[serde(rename = "fleet")]
    cluster: Option<(String, ClusterId)>,
    /// For a topology that is one link: its round trip, and its tolerance if that is stated.
    judged_as_link: Option<(Nanos, Option<Nanos>)>,
    #[serde(default)]
    restore: Survey,
    #[serde(flatten)]
    change_set: ChangeSet,
}

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
enum Request {
    Up(Box<Up>),
    Change {
        id: u64,
        at_unix_ns: Option<i64>,
        #[serde(flatten)]
        change_set: ChangeSet,
    },
    Survey {
        id: u64,
        #[serde(default)]
        loads: bool,
        quota: Option<Allowance>,
    },
    Results {
        id: u64,
    },
    Capture {
        id: u64,
        edge: usize,
        order: CaptureOrder,
    },
    Path {
        id: u64,
        from: NodeId,
        to: NodeId,
    },
    Down {
        id: u64,
    },
    Node {
        memory: u64,
        tunnel: Option<TunnelSettings>,
    },
}

struct Topology {
    design: Design,
    handle: TopologyHandle,
    quota: Allowance,
}

pub(crate) struct Topologies {
    by_id: Mutex<BTreeMap<u64, Arc<Mutex<Topology>>>>,
    recordings: Arc<Recordings>,
    governor: Governor,
    node: Option<NodeAccess>,
}

/// What only an engine with the classifier has.
pub(crate) struct NodeAccess {
    pub tunnel: Arc<Tunnel>,
    pub witnesses: WitnessSocket,
}

/// Reads one request's texts of link options, each once.
struct Reader<'a> {
    files: Files<'a>,
    recordings: Option<(&'a Recordings, PathBuf)>,
    known: HashMap<String, Arc<Settings>>,
    /// The canonical form of the tables that they cite.
    cited: BTreeMap<String, String>,
}

impl<'a> Reader<'a> {
    fn new(texts: &'a BTreeMap<String, String>, recordings: &'a Recordings, directory: Option<PathBuf>) -> Self {
        let recordings = directory.map(|directory| (recordings, directory));
        Self { files: Files::new(texts), recordings, known: HashMap::new(), cited: BTreeMap::new() }
    }

    fn read(&mut self, text: &str) -> Result<Arc<Settings>, Refusal> {
        if let Some(settings) = self.known.get(text) {
            return Ok(settings.clone());
        }
        let config = parse_link_options(&Vec::from_iter(text.split_whitespace()), &self.files)?;
        self.cited.extend(self.files.cited_by(&config));
        let recording = config.replay.recorded().zip(self.recordings.as_ref());
        let recording =
            recording.map(|(recorded, (all, directory))| all.load(std::slice::from_ref(directory), recorded));
        let settings = Settings::new(config, recording.transpose()?)?;
        Ok(self.known.entry(text.into()).or_insert(settings.into()).clone())
    }

    /// Tells the backend what to charge for, and which tables and recordings the options cite.
    fn check_reply(&self, bytes: u64) -> Value {
        json!({ "bytes": bytes, "files": self.cited, "recordings": ipfw::protocol::described_recordings(&self.cited) })
    }
}

/// Lines of JSON, as on the main socket. The hub of an `up` comes with the connection's first byte.
pub(crate) fn serve_topology_requests(stream: &UnixStream, topologies: &Arc<Topologies>) -> io::Result<()> {
    give_up_priority();
    let (first, mut hub) = receive_descriptor(stream)?;
    let input = BufReader::new(first.as_slice().chain(stream));
    ipfw::protocol::converse(input, stream, |request| topologies.answer(request, hub.take()))
}

impl Topologies {
    /// Starts with no topology. `governor` and `node` need capabilities that the engine gives up.
    pub(crate) fn new(recordings: Arc<Recordings>, governor: Governor, node: Option<NodeAccess>) -> Arc<Self> {
        Arc::new(Self { by_id: Mutex::default(), recordings, governor, node })
    }

    fn answer(&self, request: Request, hub: Option<OwnedFd>) -> Result<Value, Refusal> {
        match request {
            Request::Up(up) => self.up(*up, hub),
            Request::Change { id, at_unix_ns, change_set } => {
                self.change(&mut lock(&*self.find(id)?), at_unix_ns, change_set)
            }
            Request::Survey { id, loads, quota } => {
                let topology = self.find(id)?;
                let topology = &mut *lock(&topology);
                if let Some(quota) = quota.filter(|&quota| quota != topology.quota) {
                    topology.handle.set_quota(quota.into())?;
                    topology.quota = quota;
                }
                let mut survey = topology.handle.survey(loads)?;
                let loads = Vec::from_iter(survey.loads.drain(..).map(|load| topology.design.describe_load(load)));
                Ok(json!({ "survey": survey, "loads": loads }))
            }
            Request::Results { id } => {
                let topology = self.find(id)?;
                let Topology { design, handle, .. } = &*lock(&topology);
                let results = handle.results()?.into_iter().map(|(number, stats)| (design.step_of(number), stats));
                Ok(json!({ "results": Vec::from_iter(results) }))
            }
            Request::Capture { id, edge, order } => {
                let topology = self.find(id)?;
                let Topology { design, handle, .. } = &*lock(&topology);
                let mut pipes = json!({});
                for EdgePipe { direction, number, mean_rate } in design.pipes_of(edge)? {
                    pipes[direction] = json!(handle.capture(number, order)?);
                    pipes[direction]["mean_rate_bps"] = json!(mean_rate);
                }
                Ok(json!({ "pipes": pipes }))
            }
            Request::Path { id, from, to } => Ok(json!({ "path": lock(&*self.find(id)?).design.path(from, to)? })),
            Request::Down { id } => {
                let ended = lock(&self.by_id).remove(&id);
                drop(ended);
                Ok(json!({}))
            }
            Request::Node { memory, tunnel } => {
                set_node_memory(memory);
                if let Some(node) = &self.node {
                    node.tunnel.configure(tunnel.unwrap_or_default());
                }
                self.recordings.sweep();
                Ok(json!({ "topologies": Vec::from_iter(lock(&self.by_id).keys()) }))
            }
        }
    }

    fn find(&self, id: u64) -> Result<Arc<Mutex<Topology>>, Refusal> {
        lock(&self.by_id)
            .get(&id)
            .cloned()
            .ok_or_else(|| Status::Unavailable.because(format!("no topology {id} is up")))
    }

    fn up(
        &self,
        Up { id, plan, seed, quota, cluster, judged_as_link, restore, change_set }: Up,
        hub: Option<OwnedFd>,
    ) -> Result<Value, Refusal> {
        let mut reader = Reader::new(&change_set.files, &self.recordings, change_set.recordings);
        let read = &mut |text: &str| reader.read(text);
        let mut design = Design::new(Plan::parse(&plan)?, seed, cluster.as_ref().map(|cluster| &*cluster.0), read)?;
        let checked = design.check(change_set.changes, read)?;
        let mut reply = reader.check_reply(checked.footprint);
        reply["outline"] = json!(design.outline());
        if change_set.check {
            return Ok(reply);
        }
        let (hub, witnesses) = self.adopt(hub)?;
        let (layout, wiring) = design.lay_out(checked, (now(), unix_now()))?;
        let mut network = Network::new(now(), layout, wiring, &restore);
        network.set_quota(quota.into());
        network.thresholds = judged_as_link.map(|(round_trip, tolerance)| Thresholds::new(round_trip, tolerance));
        let cluster = cluster.zip(design.placement.clone()).zip(self.node.as_ref());
        let cluster = cluster.map(|(((_, id), placement), node)| (node.tunnel.clone(), id, placement));
        let replaced = lock(&self.by_id).remove(&id);
        drop(replaced);
        let handle = TopologyHandle::spawn(network, hub, cluster, &self.governor, witnesses)
            .map_err(|error| Status::Unavailable.because(format!("cannot start a thread for the topology: {error}")))?;
        // Once it answers, it has thrown away what was sent before it began.
        handle.survey(false)?;
        lock(&self.by_id).insert(id, Arc::new(Mutex::new(Topology { design, handle, quota })));
        Ok(reply)
    }

    /// Returns the hub, with the witnesses that are to follow its packets through the kernel.
    fn adopt(&self, hub: Option<OwnedFd>) -> Result<(PacketSocket, Box<dyn Witnesses + Send>), Refusal> {
        let no_hub = || Status::BadValue.because("a topology needs the packet socket of its hub");
        let hub = hub.ok_or_else(no_hub)?;
        if let Some(node) = &self.node {
            return Ok((PacketSocket::adopt_hub(hub).map_err(|_| no_hub())?, Box::new(node.witnesses.clone())));
        }
        let failed = |error| Status::BadValue.because(format!("cannot set up the topology's sockets: {error}"));
        Ok((PacketSocket::adopt_own_hub(hub).map_err(failed)?, Box::new(LoopbackWitnesses::open().map_err(failed)?)))
    }

    fn change(
        &self,
        topology: &mut Topology,
        at_unix_ns: Option<i64>,
        change_set: ChangeSet,
    ) -> Result<Value, Refusal> {
        let mut reader = Reader::new(&change_set.files, &self.recordings, change_set.recordings);
        let checked = topology.design.check(change_set.changes, &mut |text| reader.read(text))?;
        if change_set.check {
            let mut reply = reader.check_reply(checked.footprint);
            reply["described"] = topology.design.describe(&checked).collect();
            return Ok(reply);
        }
        let (began, offset) = (now(), unix_at_zero());
        let wanted = at_unix_ns.map_or(began, |at| at.saturating_sub(offset).max(0) as Nanos);
        let at = wanted.clamp(began, began + LONGEST_WAIT);
        let alteration = topology.design.alter(checked, (at, at as i64 + offset));
        std::thread::sleep(Duration::from_nanos(at.saturating_sub(now())));
        topology.handle.alter(alteration)?;
        Ok(json!({ "late_ns": now().saturating_sub(wanted) }))
    }
}
