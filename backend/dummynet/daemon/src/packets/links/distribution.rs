//! Divides a batch of updates among the workers. No I/O.

use super::emulator::Update;
use super::pipes::PipeId;
use super::shard::{FIRST, Shard};
use crate::kernel::abi::{ADMIN, OwnerId};

/// An update, and the worker that is to apply it.
type Addressed = (usize, Update);

/// The steps of a batch. Every worker finishes one before any begins the next, so that no rule ever names a pipe that
/// its worker has yet to make, or has just deleted.
#[derive(Default)]
pub(super) struct Distribution {
    pub pipes_and_settings: Vec<Addressed>,
    /// The pairs of [`Update::Pair`], which take something from one worker to another.
    pub pairs: Vec<[PipeId; 2]>,
    pub rules: Vec<Addressed>,
    pub deletions: Vec<Addressed>,
}

impl Distribution {
    pub(super) fn new(shards: Shard, updates: Vec<Update>) -> Self {
        let mut steps = Self::default();
        for update in updates {
            let step = match update {
                Update::Pair(pair) => {
                    steps.pairs.push(pair);
                    continue;
                }
                Update::Rules(..) => &mut steps.rules,
                Update::DeletePipe(_) => &mut steps.deletions,
                _ => &mut steps.pipes_and_settings,
            };
            let worker = worker_of(shards, &update);
            let others = (0..shards.workers).filter(|&index| index != worker);
            step.extend(others.filter_map(|index| Some((index, for_other(Shard { index, ..shards }, &update)?))));
            step.push((worker, update));
        }
        steps
    }
}

fn worker_of(shards: Shard, update: &Update) -> usize {
    match *update {
        Update::Pipe { id, .. } | Update::Thresholds { id, .. } | Update::Counters(id, _) | Update::DeletePipe(id) => {
            shards.of_pipe(id)
        }
        Update::Rules(owner, _) | Update::Quota(owner, _) => shards.of_owner(owner)[0],
        _ => FIRST,
    }
}

/// Returns what another worker has to know of an update.
fn for_other(other: Shard, update: &Update) -> Option<Update> {
    // The administrator's pipes hold slivers' packets too.
    let holds_packets_of = |owner: OwnerId| other.serves(owner) || other.index == FIRST;
    match update {
        Update::Pipe { id, built, .. } if other.serves(id.owner()) => Some(Update::PipeElsewhere(*id, built.mtu())),
        Update::DeletePipe(id) if other.serves(id.owner()) => Some(Update::DeletePipe(*id)),
        Update::Rules(ADMIN, matcher) => Some(Update::RulesElsewhere(matcher.is_some())),
        Update::Rules(owner, matcher) if other.serves(*owner) => Some(Update::Rules(*owner, matcher.clone())),
        Update::Quota(owner, quota) if holds_packets_of(*owner) => Some(Update::Quota(*owner, *quota)),
        Update::Entries(table) => Some(Update::EntriesElsewhere(table.is_some())),
        Update::NodeMemory(bytes) => Some(Update::NodeMemory(*bytes)),
        Update::Surroundings(surroundings) => Some(Update::Surroundings(surroundings.clone())),
        Update::Disks(disks) => Some(Update::Disks(disks.clone())),
        _ => None,
    }
}
