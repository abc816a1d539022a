//! The control side's hold on the two halves of the packet path, which count apart.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use dummynet_model::masks::FlowReport;
use dummynet_model::rule::{HandlerNumber, PipeNumber};
use dummynet_model::trace::Cue;
use dummynet_model::{Direction, MILLISECOND, Nanos, PipeConfig};
use ipfw::fidelity::{Cause, Episode, Faults};
use ipfw::protocol::{Batch, CaptureOrder, Captured, PipeStats, RulesetName};
use ipfw::{Identity, Recordings, Refusal, Status};

use super::draft::{Effects, StatsSource};
use super::plan::{Plan, UNSEEN};
use super::prebuilt::Prebuilt;
use super::ruleset::Ruleset;
use super::state_dir::StateDir;
use crate::kernel::abi::OwnerId;
use crate::kernel::{Coverage, Fitness, Miss, NO_SOCKET_CGROUPS, Steering};
use crate::packets::{self, BuiltPipe, Counters, Disks, HandlerCounts, PipeId, Space, Update, Workers};
use crate::{log, random};

pub(crate) struct PacketPath {
    pub(super) coverage: Arc<Coverage>,
    pub(super) steering: Steering,
    pub(super) workers: Workers,
    pub(super) recordings: Arc<Recordings>,
    pub(super) state_dir: StateDir,
    /// The directories that the packet thread spills to. None is opened until a pipe needs one.
    spill_directories: Vec<PathBuf>,
    /// Why there are none, although a saved ruleset names some.
    spill_problem: Option<String>,
    /// Each pipe's misses, as last reported among the pipes that moved.
    reported_misses: HashMap<PipeId, Vec<Miss>>,
}

pub(super) struct Prepared {
    plan: Plan,
    round_trips: BTreeMap<OwnerId, Nanos>,
    spill_directories: Option<Vec<PathBuf>>,
}

impl PacketPath {
    pub(crate) fn new(
        coverage: Arc<Coverage>,
        steering: Steering,
        workers: Workers,
        recordings: Arc<Recordings>,
        state_dir: StateDir,
    ) -> Self {
        Self {
            coverage,
            steering,
            workers,
            recordings,
            state_dir,
            spill_directories: Vec::default(),
            spill_problem: None,
            reported_misses: HashMap::default(),
        }
    }

    pub(super) fn prepare(
        &mut self,
        ruleset: &Ruleset,
        batch: &Batch,
        prebuilt: &mut Prebuilt,
        effects: &Effects,
    ) -> Result<Prepared, Refusal> {
        let apart = |&(pipe, user): &(PipeNumber, Option<&(OwnerId, u32)>)| {
            user.is_some_and(|&(owner, _)| !self.workers.has_together(owner, Space::of(ruleset.name).id(pipe)))
        };
        if let Some((pipe, _)) = ruleset.users.changed().find(apart) {
            let remedy = "with several workers, sliver S has the pipes from 10000 S on";
            return Err(Status::Unavailable.because(format!("pipe {pipe} is another worker's; {remedy}")));
        }
        // One moment for the whole batch, so that a link's two directions keep step.
        let (now, unix_now, mut spills) = (packets::now(), Some(packets::unix_now()), false);
        let directories: Vec<_> =
            batch.recordings.iter().chain(&batch.more_recordings).chain(&ruleset.admin.recordings).cloned().collect();
        let mut plan = Plan::new(ruleset, batch, effects, packets::unix_at_zero(), |id, config| {
            let resume = batch.restore.get(&id.number.to_string()).and_then(|stats| stats.trace.as_ref());
            spills |= config.spill;
            match (!batch.check).then(|| prebuilt.take(config, now)).flatten() {
                Some(built) => Ok(Some(built)),
                None => self.build(config, batch, &directories, Cue { now, unix_now, recording: None, resume }),
            }
        })?;
        if !self.steering.has_room(&plan.selectors, plan.holders.iter().filter(|(_, holder)| holder.is_some()).count())
        {
            return Err(Status::Unavailable.because("the classifier's table is full; delete links or rules first"));
        }
        let names_cgroup = plan.holders.iter().any(|pair| matches!(pair, (Identity::Cgroup(_), Some(_))));
        // What stood before comes back all the same, and its links say that they are not emulated.
        if names_cgroup && !batch.replace && !batch.continues && !self.steering.cgroup_probe.sockets_have_cgroups() {
            return Err(Status::Unavailable.because(NO_SOCKET_CGROUPS));
        }
        let (is_unused, named) = (self.spill_directories.is_empty(), ruleset.admin.spill.get(&()));
        let is_renamed = ruleset.admin.spill.touched().next().is_some()
            && (named.is_some() || !is_unused || self.spill_problem.is_some());
        let mut spill_directories = (is_renamed || (spills && is_unused))
            .then(|| named.cloned().unwrap_or_else(|| vec![self.state_dir.0.clone()]));
        match spill_directories.as_deref().map(|directories| self.open_disks(directories)) {
            Some(Ok(disks)) => plan.updates.insert(0, Update::Disks(disks)),
            // One lost directory must not keep all from coming back. What has to spill is dropped, and counted.
            Some(Err(refusal)) if batch.replace || batch.continues => {
                log(&refusal.message);
                (spill_directories, self.spill_problem) = (None, Some(refusal.message));
            }
            Some(Err(refusal)) => return Err(refusal),
            None => {}
        }
        Ok(Prepared { round_trips: self.longest_round_trips(ruleset, &plan), plan, spill_directories })
    }

    /// Returns the longest round trip of each owner whose pipes or selectors change.
    fn longest_round_trips(&self, ruleset: &Ruleset, plan: &Plan) -> BTreeMap<OwnerId, Nanos> {
        let mut round_trips = BTreeMap::new();
        for (owner, _, selector) in &plan.selectors {
            *round_trips.entry(*owner).or_default() += ruleset.longest_delay(&selector.pipes);
        }
        for owner in ruleset.owners_of_changed_pipes() {
            let delay = |direction| ruleset.longest_delay(self.steering.pipes_of(owner, direction));
            round_trips.entry(owner).or_insert_with(|| Direction::BOTH.map(delay).iter().sum());
        }
        round_trips
    }

    fn open_disks(&self, directories: &[PathBuf]) -> Result<Disks, Refusal> {
        if directories.contains(&self.state_dir.0) {
            self.state_dir.make().ok();
        }
        Disks::open(directories).map_err(|(directory, error)| {
            let remedy = "the administrator names directories that root may write with: ipfw spill config";
            Status::Unavailable.because(format!("cannot spill to {} ({error}); {remedy}", directory.display()))
        })
    }

    /// Builds a pipe and loads its recording. A check builds nothing.
    fn build(
        &self,
        config: &Arc<PipeConfig>,
        batch: &Batch,
        directories: &[PathBuf],
        mut cue: Cue,
    ) -> Result<Option<BuiltPipe>, Refusal> {
        match config.replay.recorded() {
            Some(_) if directories.is_empty() && batch.check => {}
            Some(recorded) => match self.recordings.load(directories, recorded) {
                Ok(recording) => cue.recording = Some(recording),
                // One lost file must not keep a whole node's links from coming back. Its pipe counts underruns.
                Err(refusal) if batch.replace || batch.continues => log(&refusal.message),
                Err(refusal) => return Err(refusal),
            },
            None => {}
        }
        Ok((!batch.check).then(|| BuiltPipe::new(config.clone(), random(), cue)))
    }

    /// Puts a prepared batch into effect. The packet thread comes first, so that it is ready for whatever the
    /// classifier starts to intercept.
    pub(super) fn install(&mut self, Prepared { plan, round_trips, spill_directories }: Prepared) -> Result<()> {
        self.workers.apply(plan.updates);
        if let Some(directories) = spill_directories {
            (self.spill_directories, self.spill_problem) = (directories, None);
        }
        plan.wanted.into_iter().for_each(|wanted| self.steering.set_wanted(wanted));
        for (owner, direction, selector) in plan.selectors {
            self.steering.install(owner, direction, selector)?;
        }
        for (owner, round_trip) in round_trips {
            self.steering.set_longest_round_trip(owner, round_trip);
        }
        for pipe in plan.restarted {
            self.steering.forget_misses(pipe);
            self.reported_misses.remove(&pipe);
        }
        plan.holders.into_iter().try_for_each(|(identity, holder)| self.steering.set_holder(identity, holder))
    }

    pub(super) fn capture(&self, ids: &[PipeId], order: CaptureOrder) -> BTreeMap<PipeNumber, Captured> {
        let found = ids.iter().zip(self.workers.capture(ids, order));
        found.filter_map(|(id, gathered)| Some((id.number, gathered?.encode(packets::unix_at_zero())))).collect()
    }

    /// Returns each pipe's statistics, or `None` for a pipe that does not exist.
    pub(super) fn stats_if_any(&self, ids: &[PipeId]) -> Vec<Option<PipeStats>> {
        let unix_at_zero = packets::unix_at_zero();
        let with_misses = |(counters, &id): (Option<Counters>, _)| {
            let mut stats = counters?.into_stats(unix_at_zero);
            self.steering.misses(id).into_iter().for_each(|miss| add_miss(&mut stats, miss, unix_at_zero));
            Some(stats)
        };
        self.workers.counters(ids.to_vec()).into_iter().zip(ids).map(with_misses).collect()
    }

    pub(super) fn faults(&self) -> Faults {
        let (problems, lost_hook) = self.coverage.faults();
        Faults { problems, lost_hook, socket_cgroups: self.steering.cgroup_probe.sockets_have_cgroups() }
    }

    pub(super) fn take_moved(&mut self, ruleset: RulesetName) -> Vec<PipeNumber> {
        let mut moved = BTreeSet::from_iter(self.workers.take_moved(ruleset));
        for id in self.steering.pipes_with_misses().filter(|id| id.space == Space::of(ruleset)) {
            let misses = self.steering.misses(id);
            if self.reported_misses.insert(id, misses.clone()) != Some(misses) {
                moved.insert(id.number);
            }
        }
        moved.into_iter().collect()
    }
}

fn add_miss(stats: &mut PipeStats, Miss { cause, segments, first_at, last_at }: Miss, unix_at_zero: i64) {
    if cause == Cause::Overload {
        stats.overload_drops += segments;
    } else {
        stats.unemulated += segments;
        *stats.unemulated_by_cause.entry(cause).or_default() += segments;
    }
    let unix_ms = |time: Nanos| (time as i64 + unix_at_zero) / MILLISECOND as i64;
    let (start_ms, end_ms) = (unix_ms(first_at), unix_ms(last_at));
    stats.episodes.push(Episode { cause, start_ms, end_ms, packets: segments, worst_us: 0 });
}

impl StatsSource for PacketPath {
    fn stats(&self, pipes: &[PipeId]) -> Vec<PipeStats> {
        self.stats_if_any(pipes).into_iter().map(Option::unwrap_or_default).collect()
    }

    fn flows(&self, pipes: &[PipeId]) -> Vec<Vec<FlowReport>> {
        self.workers.flows(pipes.to_vec())
    }

    fn handlers(&self) -> Vec<(HandlerNumber, HandlerCounts)> {
        self.workers.handler_counts()
    }

    fn unseen(&self) -> u64 {
        self.steering.misses(UNSEEN).iter().map(|miss| miss.segments).sum()
    }

    fn spill(&self) -> String {
        let directories = if self.spill_directories.is_empty() && self.spill_problem.is_none() {
            std::slice::from_ref(&self.state_dir.0)
        } else {
            &self.spill_directories
        };
        let owner = |id: String| if id == "0" { "administrator".into() } else { format!("sliver {id}") };
        let uses =
            self.workers.usage().spilled_bytes.into_iter().map(|(id, bytes)| format!("{} {bytes} bytes\n", owner(id)));
        let problem = self.spill_problem.iter().map(|problem| format!("{problem}\n"));
        let listed = directories.iter().map(|directory| format!("directory {}\n", directory.display()));
        problem.chain(listed).chain(uses).collect()
    }

    fn fitness(&self, interface: &str) -> Option<Fitness> {
        self.coverage.fitness(interface)
    }

    fn unix_at_zero(&self) -> i64 {
        packets::unix_at_zero()
    }
}
