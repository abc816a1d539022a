//! Defines slivers and their runs in a ruleset. Each identity has one holder. No I/O.

use dummynet_model::{RunId, SliverId};
use ipfw::protocol::RulesetName;
use ipfw::{Identity, Refusal, SliverConfig, Status};

use super::ruleset::Ruleset;
use crate::kernel::abi::Holder;

impl Ruleset {
    pub(super) fn define_sliver(&mut self, sliver: SliverId, config: SliverConfig) -> Result<(), Refusal> {
        if self.name == RulesetName::Admin {
            return Err(Status::Usage.because("only the backend defines slivers; see ipfw --slivers sliver list"));
        }
        let identity = config.identity.clone();
        let old = self.slivers.set(sliver, Some(config)).and_then(|old| old.identity);
        self.hand_over(Holder { sliver, run: None }, old, identity)
    }

    pub(super) fn delete_sliver(&mut self, sliver: SliverId) -> Result<(), Refusal> {
        self.runs_of(sliver).into_iter().try_for_each(|(run, _)| self.define_run(sliver, run, None))?;
        let old = self.slivers.set(sliver, None).ok_or_else(|| no_sliver(sliver))?;
        self.hand_over(Holder { sliver, run: None }, old.identity, None)
    }

    /// Defines a run by its cgroup. Without a cgroup, it deletes the run.
    pub(super) fn define_run(&mut self, sliver: SliverId, run: RunId, cgroup: Option<u64>) -> Result<(), Refusal> {
        self.slivers.get(&sliver).ok_or_else(|| no_sliver(sliver))?;
        match self.runs.set((sliver, run), cgroup) {
            None if cgroup.is_none() => {
                Err(Status::Unavailable.because(format!("sliver {sliver} has no run {run}; see sliver list")))
            }
            old => self.hand_over(
                Holder { sliver, run: Some(run) },
                old.map(Identity::Cgroup),
                cgroup.map(Identity::Cgroup),
            ),
        }
    }

    pub(super) fn list_slivers(&self) -> String {
        let lines = |(&sliver, config)| {
            let runs = self
                .runs_of(sliver)
                .into_iter()
                .map(move |(run, cgroup)| format!("sliver {sliver} run {run} cgroup {cgroup}\n"));
            std::iter::once(format!("sliver {sliver}{config}\n")).chain(runs)
        };
        self.slivers.iter().flat_map(lines).collect()
    }

    fn runs_of(&self, sliver: SliverId) -> Vec<(RunId, u64)> {
        self.runs.range((sliver, 0)..=(sliver, RunId::MAX)).map(|(&(_, run), &cgroup)| (run, cgroup)).collect()
    }

    fn hand_over(&mut self, holder: Holder, old: Option<Identity>, new: Option<Identity>) -> Result<(), Refusal> {
        if let Some(old) = old {
            self.holders.set(old, None);
        }
        match new.and_then(|new| Some((self.holders.set(new.clone(), Some(holder))?, new))) {
            Some((Holder { sliver, .. }, taken)) => {
                Err(Status::Unavailable.because(format!("{taken} is sliver {sliver} already; delete that first")))
            }
            None => Ok(()),
        }
    }
}

fn no_sliver(sliver: SliverId) -> Refusal {
    Status::Unavailable.because(format!("sliver {sliver} does not exist"))
}
