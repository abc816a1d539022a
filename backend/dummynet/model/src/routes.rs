//! Shortest paths through a topology: the least weight, and then the fewest hops.
//!
//! There is no table of all pairs. A host on one link needs no table, and is reached through its gateway. For the other
//! nodes, the core, a tree toward a destination is worked out when a packet first needs it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

pub type NodeId = u32;

/// The entries of all trees that are kept.
const MOST_ENTRIES: usize = 16 << 20;
/// Beside one for each host, since routers are seldom a packet's destination.
const SPARE_TREES: usize = 16;
const NONE: u32 = u32::MAX;

/// One direction of a link.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// The caller's name for it.
    pub id: u32,
    pub from: NodeId,
    pub to: NodeId,
    pub weight: u64,
}

#[derive(Clone, Copy, Debug)]
enum Place {
    Core(u32),
    /// A leaf node, with its step out, and its gateway with the step from there.
    Leaf {
        out: Option<u32>,
        gateway: Option<(NodeId, u32)>,
    },
}

#[derive(Clone, Debug, Default)]
pub struct Routes {
    forwards: Vec<bool>,
    places: Vec<Place>,
    /// The nodes of the core, each with the steps into it, which name their start by its place here.
    core: Vec<(NodeId, Vec<Step>)>,
    trees: FxHashMap<u32, Box<[u32]>>,
    most_trees: usize,
}

impl Routes {
    /// `forwards` says of each node whether others' packets may pass through it. Room is kept for the way to so many
    /// `destinations`.
    pub fn new(forwards: Vec<bool>, steps: &[Step], destinations: usize) -> Self {
        let mut degrees = vec![[0u32; 2]; forwards.len()];
        for step in steps {
            degrees[step.from as usize][0] += 1;
            degrees[step.to as usize][1] += 1;
        }
        let mut core = Vec::new();
        let place = |(node, [out, into]): (NodeId, [u32; 2])| {
            if !forwards[node as usize] && out <= 1 && into <= 1 {
                return Place::Leaf { out: None, gateway: None };
            }
            core.push((node, Vec::new()));
            Place::Core(core.len() as u32 - 1)
        };
        let mut places: Vec<_> = (0..).zip(degrees).map(place).collect();
        for &Step { id, from, to, weight } in steps {
            if let (Place::Core(from), Place::Core(to)) = (places[from as usize], places[to as usize]) {
                core[to as usize].1.push(Step { id, from, to, weight });
            }
            if let Place::Leaf { out, .. } = &mut places[from as usize] {
                *out = Some(id);
            }
            if let Place::Leaf { gateway, .. } = &mut places[to as usize] {
                *gateway = Some((from, id));
            }
        }
        let most_trees = (destinations + SPARE_TREES).min(core.len()).min(MOST_ENTRIES / core.len().max(1));
        Self { forwards, places, core, trees: FxHashMap::default(), most_trees }
    }

    /// What the trees may come to take.
    pub fn most_tree_bytes(&self) -> usize {
        self.most_trees * self.core.len() * size_of::<u32>()
    }

    pub fn forwards(&self, node: NodeId) -> bool {
        self.forwards[node as usize]
    }

    /// A host on one link sends on it whatever the destination, as it would to a default route.
    pub fn next_step(&mut self, at: NodeId, destination: NodeId) -> Option<u32> {
        let from = match self.places[at as usize] {
            Place::Leaf { out, .. } => return out,
            Place::Core(from) => from,
        };
        let root = match self.places[destination as usize] {
            Place::Core(root) => root,
            Place::Leaf { gateway, .. } => match gateway? {
                (gateway, step) if gateway == at => return Some(step),
                (gateway, _) => match self.places[gateway as usize] {
                    Place::Core(root) if self.forwards(gateway) => root,
                    _ => return None,
                },
            },
        };
        let step = match self.trees.get(&root) {
            Some(tree) => tree[from as usize],
            None => self.grow_tree(root)[from as usize],
        };
        (step != NONE).then_some(step)
    }

    #[cold]
    fn grow_tree(&mut self, root: u32) -> &[u32] {
        if self.trees.len() >= self.most_trees {
            self.trees.clear();
        }
        let (mut tree, mut costs) = (vec![NONE; self.core.len()], vec![(u64::MAX, u32::MAX); self.core.len()]);
        costs[root as usize] = (0, 0);
        let mut open = BinaryHeap::from([Reverse(((0u64, 0u32), root))]);
        while let Some(Reverse((cost, place))) = open.pop() {
            let (node, steps) = &self.core[place as usize];
            if cost > costs[place as usize] || (place != root && !self.forwards(*node)) {
                continue;
            }
            for &Step { id, from, weight, .. } in steps {
                let cost = (cost.0.saturating_add(weight), cost.1 + 1);
                if cost < costs[from as usize] {
                    (costs[from as usize], tree[from as usize]) = (cost, id);
                    open.push(Reverse((cost, from)));
                }
            }
        }
        self.trees.entry(root).or_insert(tree.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Nodes 0 to 3 forward. 4 and 5 are hosts on one link, and 6 is a host on two.
    const EDGES: [(NodeId, NodeId, u64); 9] =
        [(0, 1, 10), (1, 2, 10), (0, 2, 20), (2, 3, 50), (2, 3, 5), (4, 0, 0), (5, 3, 0), (6, 0, 1), (6, 3, 1)];

    fn edges_crossed(without: &[usize], mut at: NodeId, destination: NodeId) -> Option<Vec<u32>> {
        let both_ways = EDGES.iter().flat_map(|&(from, to, weight)| [(from, to, weight), (to, from, weight)]);
        let all: Vec<_> = (0..).zip(both_ways).map(|(id, (from, to, weight))| Step { id, from, to, weight }).collect();
        let live: Vec<_> = all.iter().copied().filter(|step| !without.contains(&(step.id as usize / 2))).collect();
        let (mut routes, mut crossed) = (Routes::new((0..7).map(|node| node < 4).collect(), &live, 3), Vec::new());
        while at != destination {
            let step = routes.next_step(at, destination)?;
            crossed.push(step / 2);
            at = all[step as usize].to;
        }
        Some(crossed)
    }

    #[test]
    fn the_least_weight_wins_then_the_fewest_hops_and_no_host_forwards() {
        for (without, from, to, crossed) in [
            (&[][..], 4, 5, Some(vec![5, 2, 4, 6])),
            (&[], 5, 4, Some(vec![6, 4, 2, 5])),
            (&[2, 4], 4, 5, Some(vec![5, 0, 1, 3, 6])),
            (&[], 6, 5, Some(vec![8, 6])),
            (&[], 1, 6, Some(vec![0, 7])),
            (&[3, 4], 4, 5, None),
            (&[6], 4, 5, None),
            (&[5], 4, 5, None),
        ] {
            assert_eq!(edges_crossed(without, from, to), crossed, "{from} to {to} without {without:?}");
        }
    }
}
