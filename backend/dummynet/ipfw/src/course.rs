//! One way through a graph or a timeline, for whoever wants to draw it.

use dummynet_model::trace::Walk;
use dummynet_model::{Forecast, Nanos, PipeConfig, SECOND};
use serde::{Deserialize, Serialize};

/// A random walk is shown for about as many changes, and a timeline whole.
const STAYS_SAMPLED: usize = 60;

#[derive(Debug, Serialize, Deserialize)]
pub struct Course {
    pub length_ns: Option<Nanos>,
    pub states: Vec<String>,
    #[serde(flatten)]
    pub means: Figures,
    pub course: Vec<Stay>,
    pub course_end_ns: Nanos,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Stay {
    pub start_ns: Nanos,
    pub state: String,
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Figures {
    pub rate_bps: Option<u64>,
    pub delay_ns: Nanos,
    pub loss: f64,
}

impl From<Forecast> for Figures {
    fn from(Forecast { rate, delay, loss, .. }: Forecast) -> Self {
        Self { rate_bps: rate, delay_ns: delay, loss }
    }
}

impl Course {
    /// `None` without states.
    pub fn of(config: &PipeConfig) -> Option<Self> {
        let graph = config.replay.graph()?;
        let mut walk = Walk::new(graph, config.replay.seed.or(config.seed).unwrap_or(0), graph.length().is_some());
        let (mut course, mut now) = (Vec::new(), 0);
        while course.len() < graph.nodes.len().max(STAYS_SAMPLED) {
            let node = &graph.nodes[walk.node];
            if graph.length() != Some(now) {
                let figures = graph.settings[node.setting].forecast.into();
                course.push(Stay { start_ns: now, state: node.name.clone(), figures });
            }
            let Some(until) = walk.until() else {
                // A last state that never ends is shown for a while.
                now = graph.length().unwrap_or(now + (now / 4).max(SECOND));
                break;
            };
            now = until;
            walk.step(graph);
        }
        let mut states: Vec<String> = Vec::new();
        for node in &graph.nodes {
            states.extend((!states.contains(&node.name)).then(|| node.name.clone()));
        }
        Some(Self { length_ns: graph.length(), states, means: Forecast::of(config).into(), course, course_end_ns: now })
    }
}
