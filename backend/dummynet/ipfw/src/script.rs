//! A file of commands. So that a dump is whole, it may also hold its tables, and say where its recordings are.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::{Refusal, Status, cnistnet};

pub const MAX_SCRIPT_BYTES: usize = 128 << 20;

#[derive(Debug, Default)]
pub struct Script {
    /// Each with the number of its line.
    pub commands: Vec<(usize, String)>,
    pub files: BTreeMap<String, String>,
    pub recordings: Vec<PathBuf>,
    /// A line has `-q`.
    pub is_quiet: bool,
}

impl Script {
    pub fn parse(text: &str) -> Result<Self, Refusal> {
        let (mut script, text) = (Self::default(), text.trim_start_matches('\u{feff}'));
        for (number, line) in (1..).zip(text.split(if text.contains('\n') { '\n' } else { '\r' })) {
            let quoted = |text: &str| {
                let refuse = |_| at_line(number, Status::BadValue.because("its text has been altered; dump it again"));
                serde_json::from_str::<String>(text).map_err(refuse)
            };
            match line.trim().split_once(' ') {
                Some(("file", rest)) => {
                    let (name, text) = rest.split_once(' ').unwrap_or((rest, ""));
                    script.files.insert(name.into(), quoted(text)?);
                }
                Some(("recordings", path)) => script.recordings.push(quoted(path)?.into()),
                _ => script.push(number, line),
            }
        }
        Ok(script)
    }

    /// A line may start as it would in a shell script.
    fn push(&mut self, number: usize, line: &str) {
        let mut words = without_comment(line);
        let is_prefix =
            |word: &&&str| matches!(word.rsplit('/').next(), Some("ipfw" | "sudo" | "-q" | "-f" | "-qf" | "-fq"));
        let prefix = words.iter().take_while(is_prefix).count();
        self.is_quiet |= words.drain(..prefix).any(|word| word.starts_with('-') && word.contains('q'));
        match words.first() {
            Some(first) if cnistnet::is_program(first) => {
                let whole = words.join(" ");
                let commands = whole.split(';').map(str::trim).filter(|command| !command.is_empty());
                self.commands.extend(commands.map(|command| (number, command.into())));
            }
            Some(_) => self.commands.push((number, words.join(" "))),
            None => {}
        }
    }
}

/// The words before a `#` that starts one, unless that is in a rule's own comment.
pub fn without_comment(line: &str) -> Vec<&str> {
    let mut is_quoted = false;
    let is_kept = |word: &&str| {
        is_quoted |= *word == "//";
        is_quoted || !word.starts_with('#')
    };
    line.split_whitespace().take_while(is_kept).collect()
}

pub fn at_line(number: usize, refusal: Refusal) -> Refusal {
    Refusal { message: format!("line {number}: {}", refusal.message), ..refusal }
}

pub fn file_line(name: &str, text: &str) -> String {
    format!("file {name} {}\n", serde_json::Value::from(text))
}

pub fn recordings_line(directory: &Path) -> String {
    format!("recordings {}\n", serde_json::Value::from(directory.to_string_lossy()))
}
