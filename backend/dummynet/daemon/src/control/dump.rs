//! The administrator's ruleset as a file of commands, which makes any other the same. No I/O.

use std::collections::BTreeSet;

use dummynet_model::PipeConfig;
use ipfw::protocol::{Batch, RulesetName};
use ipfw::script::{self, Script};
use ipfw::{DEFAULT_RULE, Refusal, Switch, add_command, table_names};

use super::draft::{entry_text, ranked_entries};
use super::ruleset::Ruleset;
use crate::packets::Space;

/// The batch that makes a ruleset what a saved one says.
pub(super) struct SavedBatch {
    pub batch: Batch,
    pub line_numbers: Vec<usize>,
}

impl SavedBatch {
    pub(super) fn parse(text: &str) -> Result<Self, Refusal> {
        let Script { commands, files, recordings, .. } = Script::parse(text)?;
        let (line_numbers, mut commands): (Vec<_>, Vec<_>) = commands.into_iter().unzip();
        commands.push("enable persist".into());
        Ok(Self { batch: Batch { files, more_recordings: recordings, ..replacing(commands) }, line_numbers })
    }

    /// Returns the batch that restores a node which had saved no ruleset.
    pub(super) fn empty() -> Self {
        let defaults = ["enable one_pass", "enable entries", "spill config", "disable persist"];
        Self { batch: replacing(defaults.map(String::from).into()), line_numbers: Vec::new() }
    }
}

fn replacing(commands: Vec<String>) -> Batch {
    Batch { quiet: true, replace: true, ..Batch::new(RulesetName::Admin, commands) }
}

pub(super) fn whole(ruleset: &Ruleset) -> String {
    let admin = &ruleset.admin;
    let directories = admin.spill.values().flatten().map(|directory| format!(" {}", directory.display()));
    let mut lines = Vec::from(["flush", "pipe flush", "table all flush", "wire flush"].map(String::from));
    lines.extend([switch(ruleset, Switch::OnePass), format!("spill config{}", String::from_iter(directories))]);
    for (name, part) in [("pipe", &ruleset.pipes), ("sched", &admin.scheds), ("queue", &admin.queues)] {
        lines.extend(part.iter().map(|(number, shaping)| format!("{name} {number} config {}", shaping.text())));
    }
    lines.extend(ruleset.tables.iter().map(|((table, key), value)| format!("table {table} add {key} {value}")));
    for (&number, same) in ruleset.rules.range(..DEFAULT_RULE) {
        lines.extend(same.iter().map(|counted| add_command(Some(number), &counted.rule)));
    }
    lines.extend(admin.wires.iter().map(|(number, wire)| format!("wire {number} config {wire}")));
    lines.extend(entry_lines(ruleset));
    with_files(ruleset, lines, ruleset.configs())
}

pub(super) fn entries(ruleset: &Ruleset) -> String {
    let admin = &ruleset.admin;
    with_files(
        ruleset,
        entry_lines(ruleset),
        admin.entries.values().map(|&number| &*admin.links[&Space::Entry.id(number)]),
    )
}

fn entry_lines(ruleset: &Ruleset) -> Vec<String> {
    let entries =
        ranked_entries(&ruleset.admin).map(|entry| format!("entry add {}", entry_text(&ruleset.admin, entry)));
    ["entry flush".into(), switch(ruleset, Switch::Entries)].into_iter().chain(entries).collect()
}

fn switch(ruleset: &Ruleset, switch: Switch) -> String {
    let name = Switch::ALL.iter().find(|pair| pair.1 == switch).map_or("", |pair| pair.0);
    format!("{} {name}", if ruleset.admin.is_on(switch) { "enable" } else { "disable" })
}

fn with_files<'a>(ruleset: &Ruleset, lines: Vec<String>, configs: impl Iterator<Item = &'a PipeConfig>) -> String {
    let (mut names, mut has_recordings) = (BTreeSet::new(), false);
    for config in configs {
        names.extend(table_names(config));
        has_recordings |= config.replay.recorded().is_some();
    }
    let files = names.into_iter().filter_map(|name| Some(script::file_line(name, ruleset.admin.texts.get(name)?)));
    let directories =
        ruleset.admin.recordings.iter().filter(|_| has_recordings).map(|path| script::recordings_line(path));
    lines.iter().map(|line| format!("{}\n", line.trim_end())).chain(files).chain(directories).collect()
}

/// Lets go of the texts and the directories that no pipe needs.
pub(super) fn forget_unused(ruleset: &mut Ruleset) {
    let names: BTreeSet<_> = ruleset.configs().flat_map(table_names).cloned().collect();
    ruleset.admin.texts.retain(|name, _| names.contains(name));
    if ruleset.configs().all(|config| config.replay.recorded().is_none()) {
        ruleset.admin.recordings.clear();
    }
}
