//! The commands that one call stands for: its own words, or the lines of a file.

use std::fs::File;
use std::process::{self, Stdio};

use ipfw::script::{self, MAX_SCRIPT_BYTES, Script};
use ipfw::{Command, Refusal, Status, Switch, SystemNames, Verb};

use crate::files::{self, Supplied};

#[derive(Default)]
pub(crate) struct Input {
    /// Each with the number of its line.
    pub lines: Vec<(usize, String)>,
    pub supplied: Supplied,
    pub is_quiet: bool,
    file: Option<String>,
    only_entries: bool,
    is_dnctl: bool,
}

impl Input {
    pub(crate) fn read(words: &[String], preprocessor: Option<&str>, is_dnctl: bool) -> Result<Self, Refusal> {
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        let is_path =
            |word: &str| ["/", "./", "../"].iter().any(|start| word.starts_with(start)) && !word.contains("cnistnet ");
        let mut input = match (&words[..], preprocessor) {
            ([flags @ .., path], Some(program)) => Self::of_file(path, preprocess(program, flags, path))?,
            ([path], _) if is_path(path) => Self::of_file(path, files::read(path, MAX_SCRIPT_BYTES))?,
            (["entry", "import", path], _) => {
                let text = files::read(if *path == "-" { "/dev/stdin" } else { path }, MAX_SCRIPT_BYTES);
                Self { only_entries: true, ..Self::of_file(path, text)? }
            }
            ([whole], _) => Self { lines: vec![(1, script::without_comment(whole).join(" "))], ..Self::default() },
            _ => Self { lines: vec![(1, words.join(" "))], ..Self::default() },
        };
        if is_dnctl {
            for (_, line) in &mut input.lines {
                let verb = line.split(' ').next().unwrap_or_default();
                if ["flush", "list", "show", "delete", "zero"].contains(&verb) {
                    line.insert_str(0, "pipe ");
                }
            }
        }
        Ok(Self { is_dnctl, ..input })
    }

    fn of_file(path: &str, text: Result<String, String>) -> Result<Self, Refusal> {
        let mut input = Self { file: Some(path.escape_debug().to_string()), ..Self::default() };
        let script = text.map_err(|cause| Status::Unavailable.because(cause)).and_then(|text| Script::parse(&text));
        let Script { commands, files, recordings, is_quiet } = script.map_err(|refusal| input.blame(refusal))?;
        (input.lines, input.is_quiet, input.supplied) = (commands, is_quiet, Supplied { texts: files, recordings });
        Ok(input)
    }

    /// Resolves names, and reads the files that options name.
    pub(crate) fn parse(&mut self) -> Result<Vec<Command>, Refusal> {
        let Self { lines, supplied, only_entries, is_dnctl, .. } = self;
        let mut commands = Vec::new();
        let parsed = supplied.supply(|files| {
            for (_, line) in &lines[commands.len()..] {
                let command = Command::parse(line, &SystemNames, files).and_then(|command| match command {
                    Command::Entry(_) | Command::Switch(Switch::Entries, _) if *only_entries => Ok(command),
                    _ if *only_entries => {
                        Err(Status::Usage.because("this is no entry; write cnistnet's lines, or entry add"))
                    }
                    Command::Dummynet(..) => Ok(command),
                    _ if *is_dnctl => {
                        Err(Status::Usage.because("dnctl has pipes, queues and schedulers; use ipfw for the rest"))
                    }
                    _ => Ok(command),
                });
                commands.push(command?);
            }
            Ok(())
        });
        parsed.map_err(|refusal| self.blame(Refusal { command: Some(commands.len()), ..refusal }))?;
        Ok(commands)
    }

    /// `delete 1 2` as `delete 1` and `delete 2`. Nothing for other commands, or for a file, which is taken whole.
    pub(crate) fn one_for_each_number(&self, commands: &[Command]) -> Vec<String> {
        let each = |verb: &str, numbers: &[u32]| numbers.iter().map(|number| format!("{verb} {number}")).collect();
        match commands {
            _ if self.file.is_some() => Vec::new(),
            [Command::Delete(numbers)] => each("delete", numbers),
            [Command::Zero(numbers)] => each("zero", numbers),
            [Command::Dummynet(part, Verb::Delete(numbers))] => each(&format!("{} delete", part.name()), numbers),
            [Command::List { counters, ranges }] => {
                let verb = if *counters { "show" } else { "list" };
                ranges.iter().map(|range| format!("{verb} {}-{}", range.start(), range.end())).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Names the file and the line, if there are any.
    pub(crate) fn blame(&self, refusal: Refusal) -> Refusal {
        let Some(file) = &self.file else { return refusal };
        let line = refusal.command.and_then(|place| self.lines.get(place));
        let refusal = line.into_iter().fold(refusal, |refusal, (number, _)| script::at_line(*number, refusal));
        Refusal { message: format!("{file}: {}", refusal.message), ..refusal }
    }
}

fn preprocess(program: &str, flags: &[&str], path: &str) -> Result<String, String> {
    let file = File::open(path).map_err(|error| error.to_string())?;
    let run = process::Command::new(program).args(flags).stdin(file).stderr(Stdio::inherit()).output();
    match run.map_err(|error| format!("cannot run {program} ({error})"))? {
        output if !output.status.success() => Err(format!("{program} failed ({})", output.status)),
        output if output.stdout.len() > MAX_SCRIPT_BYTES => {
            Err(format!("{program} wrote over {MAX_SCRIPT_BYTES} bytes"))
        }
        output => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
    }
}
