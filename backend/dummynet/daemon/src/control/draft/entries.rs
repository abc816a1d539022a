//! The commands about entries.

use std::cmp::Reverse;

use dummynet_model::entries::Pattern;
use ipfw::{EntryCommand, Refusal, Status, Switch, listing, options_text, pattern_text};

use super::Draft;
use crate::control::dump;
use crate::control::ruleset::AdminParts;
use crate::packets::{PipeId, Space};

const MAX_ENTRIES: usize = 100_000;

/// Returns each entry's pipe and match, the most specific first.
pub(in crate::control) fn ranked_entries(admin: &AdminParts) -> impl Iterator<Item = (PipeId, &Pattern)> {
    let mut entries: Vec<_> =
        admin.entries.iter().map(|(pattern, &number)| (pattern, Space::Entry.id(number))).collect();
    entries.sort_by_cached_key(|(pattern, _)| Reverse(pattern.specificity()));
    entries.into_iter().map(|(pattern, id)| (id, pattern))
}

pub(in crate::control) fn entry_text(admin: &AdminParts, (id, pattern): (PipeId, &Pattern)) -> String {
    format!("{} {}", pattern_text(pattern), options_text(&admin.links[&id]))
}

impl Draft<'_> {
    pub(super) fn entry(&mut self, command: EntryCommand) -> Result<(), Refusal> {
        let admin = &mut self.ruleset.admin;
        match command {
            EntryCommand::Add(entry) => {
                let (pattern, config, _) = *entry;
                let number = admin.entries.get(&pattern).copied().unwrap_or_else(|| {
                    admin.last_entry = admin.last_entry.wrapping_add(1);
                    admin.entries.set(pattern, Some(admin.last_entry));
                    admin.last_entry
                });
                admin.links.set(Space::Entry.id(number), Some(config.into()));
                if admin.entries.len() > MAX_ENTRIES {
                    return Err(Status::Unavailable
                        .because(format!("the limit is {MAX_ENTRIES} entries; delete some, or use prefixes")));
                }
            }
            EntryCommand::Delete(pattern) if !admin.entries.contains_key(&pattern) => {
                return Err(Status::Unavailable
                    .because(format!("there is no entry {}; see entry show", pattern_text(&pattern))));
            }
            EntryCommand::Delete(pattern) => self.delete_entry(*pattern),
            EntryCommand::Flush => self.flush_entries(),
            EntryCommand::Zero => {
                self.effects.zeroed_pipes.extend(admin.entries.values().map(|&number| Space::Entry.id(number)));
                self.effects.forgets_unseen = true;
            }
            EntryCommand::Dump => self.effects.output += &dump::entries(self.ruleset),
            EntryCommand::Show => {
                let (ids, names): (Vec<_>, Vec<_>) =
                    ranked_entries(admin).map(|entry| (entry.0, entry_text(admin, entry))).unzip();
                let what =
                    if admin.is_on(Switch::Entries) { "entry" } else { "entry (all are off until: enable entries)" };
                self.effects.output +=
                    &listing::table(what, &Vec::from_iter(names.into_iter().zip(self.source.stats(&ids))));
                self.warn_of_unseen();
            }
        }
        Ok(())
    }

    pub(super) fn flush_entries(&mut self) {
        Vec::from_iter(self.ruleset.admin.entries.keys().copied())
            .into_iter()
            .for_each(|pattern| self.delete_entry(pattern));
    }

    fn delete_entry(&mut self, pattern: Pattern) {
        if let Some(number) = self.ruleset.admin.entries.set(pattern, None) {
            self.ruleset.admin.links.set(Space::Entry.id(number), None);
        }
    }
}
