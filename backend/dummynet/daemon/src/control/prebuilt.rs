//! Pipes that are built ahead of the batch that sets them, and outside the engine's lock.
//!
//! Reading a graph of states, building its tables and loading a recording can take seconds, and no other sliver's
//! request must wait for that.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use dummynet_model::trace::Cue;
use dummynet_model::{Nanos, PipeConfig};
use ipfw::{Command, Files, NumericOnly, Part, Recordings, Refusal, Shaping, Status, Verb};

use super::socket::lock;
use crate::packets::{self, BuiltPipe};
use crate::random;

/// The pipes that were built for one batch, by their options' text.
#[derive(Default)]
pub(super) struct Prebuilt(HashMap<String, (Shaping, Vec<BuiltPipe>)>);

impl Prebuilt {
    /// Returns the command of a line that configures a pipe with options that were read ahead.
    pub(super) fn command(&self, line: &str) -> Option<Command> {
        let (number, options) = line.strip_prefix("pipe ")?.split_once(" config ")?;
        let (shaping, _) = self.0.get(options)?;
        Some(Command::Dummynet(Part::Pipe, Verb::Config(number.parse().ok()?, shaping.clone().into())))
    }

    /// Removes a pipe that was built for settings that [`Self::command`] has given.
    pub(super) fn take(&mut self, config: &Arc<PipeConfig>, now: Nanos) -> Option<BuiltPipe> {
        let (_, built) = self.0.values_mut().find(|(shaping, _)| Arc::ptr_eq(&shaping.config, config))?;
        built.pop().map(|pipe| pipe.starting_at(now))
    }
}

pub(crate) struct PrebuiltSets {
    pub(super) recordings: Arc<Recordings>,
    by_id: Mutex<HashMap<u64, Prebuilt>>,
}

impl PrebuiltSets {
    pub(crate) fn new(recordings: Arc<Recordings>) -> Self {
        Self { recordings, by_id: Mutex::default() }
    }

    /// Adds a pipe for each text of options. Without a directory, the options are only read, as a check needs.
    pub(super) fn add(
        &self,
        id: u64,
        pipes: Vec<String>,
        texts: &BTreeMap<String, String>,
        directory: Option<PathBuf>,
    ) -> Result<(), Refusal> {
        // One moment for all, so that a link's two directions keep step.
        let (now, unix_now, files) = (packets::now(), Some(packets::unix_now()), Files::new(texts));
        for options in pipes {
            let Command::Dummynet(_, Verb::Config(_, shaping)) =
                Command::parse(&format!("pipe 1 config {options}"), &NumericOnly, &files)?
            else {
                unreachable!("the line configures a pipe");
            };
            let build = |directory| {
                let load = |recorded| self.recordings.load(std::slice::from_ref(directory), recorded);
                let recording = shaping.config.replay.recorded().map(load).transpose()?;
                Ok(BuiltPipe::new(shaping.config.clone(), random(), Cue { now, unix_now, recording, resume: None }))
            };
            let pipe = directory.as_ref().map(build).transpose()?;
            let mut by_id = lock(&self.by_id);
            let (_, built) = by_id.entry(id).or_default().0.entry(options).or_insert((*shaping, Vec::new()));
            built.extend(pipe);
        }
        Ok(())
    }

    /// Lends a batch its prebuilt pipes. Those that it leaves stay for the next.
    pub(super) fn lend<T>(
        &self,
        id: Option<u64>,
        run: impl FnOnce(&mut Prebuilt) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let Some(id) = id else { return run(&mut Prebuilt::default()) };
        let missing = || Status::Unavailable.because("the engine has been restarted meanwhile; try again");
        let mut prebuilt = lock(&self.by_id).remove(&id).ok_or_else(missing)?;
        let outcome = run(&mut prebuilt);
        lock(&self.by_id).insert(id, prebuilt);
        outcome
    }

    pub(super) fn discard(&self, id: u64) {
        let prebuilt = lock(&self.by_id).remove(&id);
        // Only now, with the lock given up.
        drop(prebuilt);
    }
}
