//! A topology as its user describes it, and the changes that they make. `docs/engine-protocol.md` gives the format.

use dummynet_model::routes::NodeId;
use ipfw::{Refusal, Status};
use serde::Deserialize;

const VERSION: u32 = 1;
const MOST_NODES: usize = 200_000;
const MOST_STATIONS: usize = 1000;
const MOST_MACHINES: usize = 256;
const MOST_DEMANDS: usize = 200_000;
const LONGEST_NAME: usize = 63;

pub(super) type Position = [f64; 2];

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Node {
    pub name: String,
    pub host: bool,
    pub position: Option<Position>,
    pub machine: Option<u16>,
}

/// An edge: its ends; the options of its pipes, by place; whether it is one-way; and its weight. Both directions of an
/// edge with one pipe share it.
#[derive(Debug, Deserialize)]
pub(super) struct Edge(pub NodeId, pub NodeId, pub Vec<u32>, pub bool, pub Option<u64>);

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Radio {
    pub range: f64,
    pub options: u32,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Plan {
    version: u32,
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
    pub options: Vec<String>,
    pub radio: Option<Radio>,
    #[serde(default)]
    pub machines: Vec<String>,
    /// Whether positions are on the globe, which matters only for drawing.
    #[serde(default, rename = "geographic")]
    _geographic: bool,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum Change {
    Link {
        edge: u32,
        pipes: Vec<String>,
    },
    Edge {
        edge: u32,
        up: bool,
    },
    Node {
        node: NodeId,
        up: bool,
    },
    Move {
        node: NodeId,
        position: Position,
    },
    /// Replaces all earlier cross traffic. Each flow says from where to where, and how many bits a second.
    Cross {
        demands: Vec<(NodeId, NodeId, u64)>,
    },
}

pub(super) fn require(holds: bool, problem: &str) -> Result<(), Refusal> {
    if holds { Ok(()) } else { Err(Status::BadValue.because(problem)) }
}

fn is_name(name: &str, also: &[u8]) -> bool {
    (1..=LONGEST_NAME).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || also.contains(&byte))
}

impl Plan {
    pub(super) fn parse(text: &str) -> Result<Self, Refusal> {
        let plan: Self = serde_json::from_str(text).map_err(|error| {
            Status::BadValue
                .because(format!("the plan is malformed at column {}; make it with netconfig", error.column()))
        })?;
        let Self { nodes, edges, options, machines, .. } = &plan;
        let has_options = |place: &u32| (*place as usize) < options.len();
        require(plan.version == VERSION, "the plan is of another version; use the netconfig of this release")?;
        require((1..=MOST_NODES).contains(&nodes.len()), &format!("a topology has 1 to {MOST_NODES} nodes"))?;
        require(nodes.iter().all(|node| is_name(&node.name, b"-_")), "a node's name must be a host name")?;
        require(machines.len() <= MOST_MACHINES, &format!("a topology spans at most {MOST_MACHINES} machines"))?;
        require(machines.iter().all(|name| is_name(name, b"-_.")), "a machine's name must be a host name")?;
        let is_placed =
            |node: &Node| node.machine.map_or(machines.is_empty(), |place| usize::from(place) < machines.len());
        require(nodes.iter().all(is_placed), "either every node is on one of the machines, or none is")?;
        for Edge(first, second, pipes, one_way, _) in edges {
            require(first != second && plan.has_node(*first.max(second)), "an edge joins two nodes of the plan")?;
            let counts = 1..=if *one_way { 1 } else { 2 };
            require(counts.contains(&pipes.len()) && pipes.iter().all(has_options), "an edge has one or two pipes")?;
            let [first, second] = [first, second].map(|&end| &nodes[end as usize]);
            if pipes.len() == 1 && !one_way && first.machine != second.machine {
                let ends = format!("{} and {}", first.name, second.name);
                return Err(Status::BadValue.because(format!("{ends} share one pipe, so put them on one machine")));
            }
        }
        if let Some(radio) = &plan.radio {
            require(edges.is_empty() && machines.is_empty(), "a radio goes with neither edges nor machines")?;
            require(nodes.len() <= MOST_STATIONS, &format!("a radio serves at most {MOST_STATIONS} nodes"))?;
            require(nodes.iter().all(|node| node.position.is_some()), "with a radio, every node needs a position")?;
            require(has_options(&radio.options) && radio.range > 0.0, "a radio needs a link and a range")?;
        }
        Ok(plan)
    }

    pub(super) fn has_node(&self, node: NodeId) -> bool {
        (node as usize) < self.nodes.len()
    }

    /// Puts a checked change into words, for the history and the audit log.
    pub(super) fn describe(&self, change: &Change) -> String {
        let name = |node: NodeId| &self.nodes[node as usize].name;
        let ends = |edge: u32| (name(self.edges[edge as usize].0), name(self.edges[edge as usize].1));
        let switched = |up: bool| if up { "restored" } else { "failed" };
        match change {
            Change::Move { node, position: [x, y] } => format!("moved node {} to {x} {y}", name(*node)),
            Change::Node { node, up } => format!("{} node {}", switched(*up), name(*node)),
            Change::Edge { edge, up } => {
                let (first, second) = ends(*edge);
                format!("{} the edge between {first} and {second}", switched(*up))
            }
            Change::Link { edge, pipes } => {
                let (first, second) = ends(*edge);
                match &pipes[..] {
                    [there, back] if there != back => {
                        format!("set {first} to {second}: {there}, and {second} to {first}: {back}")
                    }
                    _ => format!("set the edge between {first} and {second}: {}", pipes[0]),
                }
            }
            Change::Cross { demands } if demands.is_empty() => "turned cross traffic off".into(),
            Change::Cross { demands } if demands.len() == 1 => "set cross traffic for 1 pair of nodes".into(),
            Change::Cross { demands } => format!("set cross traffic for {} pairs of nodes", demands.len()),
        }
    }

    pub(super) fn check(&self, change: &Change) -> Result<(), Refusal> {
        let (has_edge, nowhere) = (|edge: &u32| (*edge as usize) < self.edges.len(), "there is no such edge or node");
        match change {
            Change::Edge { edge, .. } => require(has_edge(edge), nowhere),
            Change::Node { node, .. } => require(self.has_node(*node), nowhere),
            Change::Link { edge, pipes } => {
                require(has_edge(edge), nowhere)?;
                let problem = "an edge cannot change between one pipe and two; change the map, and bring it up again";
                require(pipes.len() == self.edges[*edge as usize].2.len(), problem)
            }
            Change::Move { node, .. } => {
                require(self.radio.is_some(), "only the nodes of a map with a radio can move")?;
                require(self.has_node(*node), nowhere)
            }
            Change::Cross { demands } => {
                require(self.radio.is_none(), "cross traffic needs edges; over a radio, send real packets")?;
                require(demands.len() <= MOST_DEMANDS, &format!("cross traffic has at most {MOST_DEMANDS} pairs"))?;
                require(demands.iter().all(|&(from, to, _)| self.has_node(from.max(to))), nowhere)
            }
        }
    }
}
