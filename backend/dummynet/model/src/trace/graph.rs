//! Carbone and Rizzo's time-varying link: states, the time spent in each, and the chances of the next.
//!
//! A timeline is a graph that leaves nothing to chance.

use crate::normal::{RANKS, UNIT};
use crate::random::{Random, Stream};
use crate::{Forecast, MILLISECOND, Nanos, PipeConfig, Probability, shape};

pub const LEAST_DWELL: Nanos = MILLISECOND;
const FOR_EVER: Nanos = Nanos::MAX;
/// A random walk is followed only this far into the past. From there it goes on as if no more time had passed.
const MOST_STEPS_SOUGHT: usize = 200_000;
const STEPS_FOR_SHARES: usize = 20_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Dwell {
    ForEver,
    Fixed(Nanos),
    Exponential {
        mean: Nanos,
    },
    Normal {
        mean: Nanos,
        deviation: Nanos,
    },
    /// Points of the distribution function, from 0 to 1, joined by straight lines.
    Curve(Vec<(Probability, Nanos)>),
}

impl Dwell {
    /// The time that `share` billionths of the stays fall short of.
    fn at(&self, share: u64) -> Nanos {
        let time = match *self {
            Self::ForEver => FOR_EVER,
            Self::Fixed(time) => time,
            Self::Exponential { mean } => {
                (-libm::log(1.0 - share as f64 / Probability::SCALE as f64) * mean as f64) as Nanos
            }
            Self::Normal { mean, deviation } => {
                let z = shape::ranked(None).values[(share * RANKS as u64 / Probability::SCALE) as usize];
                mean.saturating_add_signed((i128::from(deviation) * i128::from(z) / i128::from(UNIT)) as i64)
            }
            Self::Curve(ref points) => {
                let after = points.partition_point(|(reached, _)| reached.billionths() <= share);
                let [(low, least), (high, most)] = [points[after - 1], points[after]];
                let (part, whole) = (share - low.billionths(), high.billionths() - low.billionths());
                least + (u128::from(most - least) * u128::from(part) / u128::from(whole)) as Nanos
            }
        };
        time.max(LEAST_DWELL)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    pub name: String,
    /// The state's place among the graph's settings, which states may share.
    pub setting: usize,
    pub dwell: Dwell,
    /// The next states, each with its weight. There is one at least.
    pub arcs: Vec<(usize, u64)>,
}

#[derive(Debug)]
pub struct Setting {
    pub config: PipeConfig,
    pub forecast: Forecast,
    /// The state's share of the time, in the long run. An outage that never ends has none, since it ends the link.
    pub share: f64,
}

impl PartialEq for Setting {
    fn eq(&self, other: &Self) -> bool {
        self.config == other.config
    }
}

impl Eq for Setting {}

#[derive(Debug, PartialEq, Eq)]
pub struct Graph {
    /// The walk starts at the first.
    pub nodes: Vec<Node>,
    pub settings: Vec<Setting>,
    length: Option<Nanos>,
    /// The least of the states' median dwell times.
    pub(super) briefest: Nanos,
    /// Whether all states have the same discipline, so that an idle pipe can skip those that it only passes through.
    pub(super) has_one_discipline: bool,
}

impl Graph {
    pub fn new(nodes: Vec<Node>, configs: Vec<PipeConfig>) -> Self {
        let has_one_discipline = configs.iter().all(|config| config.aqm == configs[0].aqm);
        let settings =
            configs.into_iter().map(|config| Setting { forecast: Forecast::of(&config), config, share: 0.0 });
        let briefest = nodes.iter().map(|node| node.dwell.at(Probability::SCALE / 2)).min().unwrap_or(FOR_EVER);
        let mut graph =
            Self { length: fixed_round(&nodes), nodes, settings: settings.collect(), briefest, has_one_discipline };
        let times = graph.times_in_settings();
        let total: f64 = times.iter().sum();
        graph.settings.iter_mut().zip(times).for_each(|(setting, time)| setting.share = time / total);
        graph
    }

    /// The time back to the first state, if that is always the same.
    pub fn length(&self) -> Option<Nanos> {
        self.length
    }

    pub fn is_random(&self) -> bool {
        self.nodes.iter().any(|node| node.arcs.len() > 1 || !matches!(node.dwell, Dwell::Fixed(_) | Dwell::ForEver))
    }

    pub fn may_settle(&self) -> bool {
        self.nodes.iter().any(|node| node.dwell == Dwell::ForEver)
    }

    fn times_in_settings(&self) -> Vec<f64> {
        let (mut times, mut walk, mut since) =
            (vec![0.0; self.settings.len()], Walk::new(self, 0, self.length.is_some()), 0);
        for _ in 0..STEPS_FOR_SHARES {
            let Some(until) = walk.until() else { break };
            times[self.nodes[walk.node].setting] += (until - since) as f64;
            since = until;
            walk.step(self);
        }
        let Node { setting, dwell, .. } = &self.nodes[walk.node];
        if since == 0 || (*dwell == Dwell::ForEver && self.settings[*setting].config.outage.is_none()) {
            times.fill(0.0);
            times[*setting] = 1.0;
        }
        times
    }
}

fn fixed_round(nodes: &[Node]) -> Option<Nanos> {
    let (mut at, mut length) = (0, 0 as Nanos);
    for _ in nodes {
        let (Dwell::Fixed(time), &[(next, _)]) = (&nodes[at].dwell, &nodes[at].arcs[..]) else { return None };
        (at, length) = (next, length.checked_add((*time).max(LEAST_DWELL))?);
        if at == 0 {
            return Some(length);
        }
    }
    None
}

/// One random walk through a graph. Times are positions in the trace.
#[derive(Debug)]
pub struct Walk {
    pub node: usize,
    until: Nanos,
    /// Whether the walk stays where it is rather than come back to the first state.
    once: bool,
    random: Random,
}

impl Walk {
    pub fn new(graph: &Graph, seed: u64, once: bool) -> Self {
        let mut walk = Self { node: 0, until: 0, once, random: Random::new(seed, Stream::Walk) };
        walk.dwell(graph);
        walk
    }

    /// When the state ends, if it does.
    pub fn until(&self) -> Option<Nanos> {
        (self.until != FOR_EVER).then_some(self.until)
    }

    pub fn step(&mut self, graph: &Graph) {
        let arcs = &graph.nodes[self.node].arcs;
        let mut drawn = self.random.below(arcs.iter().map(|arc| arc.1).sum());
        let is_drawn = |&&(_, weight): &&(usize, u64)| drawn.checked_sub(weight).map(|left| drawn = left).is_none();
        match arcs.iter().find(is_drawn).map_or(0, |arc| arc.0) {
            0 if self.once => self.until = FOR_EVER,
            next => {
                self.node = next;
                self.dwell(graph);
            }
        }
    }

    /// Takes a walk that has not begun to `position`.
    pub(super) fn seek(&mut self, graph: &Graph, position: Nanos) {
        if let Some(length) = graph.length.filter(|_| !self.once) {
            self.until += position / length * length;
        }
        for _ in 0..MOST_STEPS_SOUGHT {
            if self.until > position {
                return;
            }
            self.step(graph);
        }
        self.until = self.until.max(position + 1);
    }

    fn dwell(&mut self, graph: &Graph) {
        self.until = self.until.saturating_add(graph.nodes[self.node].dwell.at(self.random.below(Probability::SCALE)));
    }
}
