//! `ipfw`: sends a command, or a file of them, to the engine and prints the answer.

mod engine;
mod files;
mod input;
mod ios;
mod simulate;

use std::io::{self, ErrorKind, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use input::Input;
use ipfw::listing::Style;
use ipfw::protocol::{Answer, Batch, DEFAULT_RUN_DIR, Request, RulesetName, SOCKET_NAME, converse};
use ipfw::{Command, DEFAULT_RULE, EntryCommand, LinkOption, Refusal, Status, Verb, script};
use nix::unistd::{Group, User};

const EXAMPLES: &str = "\
Commands:
  add [NUM] [prob P] ACTION BODY         delete NUM...     zero [NUM...]     flush
  list [NUM | LO-HI...]                  show [NUM | LO-HI...]
  pipe|queue|sched N config OPTIONS      pipe|queue|sched show|zero|delete [N...]     pipe flush
  table T add KEY [VALUE] | delete KEY | list | flush
  entry add MATCH OPTIONS | delete MATCH | show | zero | flush | dump | import FILE
  wire N config END END OPTIONS          wire show|zero|delete [N...]        wire ios --help
  enable|disable one_pass|entries|persist
  spill config DIRECTORY... | show       handler show      dump
  [-p PREPROCESSOR] /FILE                simulate [--help] OPTIONS           options [--json]

Examples:
  ipfw pipe 1 config bw 6Mbit/s delay 10ms
  ipfw add 100 pipe 1 tcp from any to 10.0.0.5 80 out
  ipfw entry add udp from 10.0.0.0/8 to any 53 delay 40ms plr 1%
  ipfw wire 1 config eth1 eth2 delay 20ms IN bw 6Mbit/s OUT bw 1Mbit/s
  ipfw --slivers show";

/// Rules and pipes of the netconfig engine, for root.
#[derive(Parser)]
#[command(version, after_help = EXAMPLES, args_override_self = true)]
struct Arguments {
    /// Print no echo and ask no question
    #[arg(short)]
    quiet: bool,
    /// Ask no question
    #[arg(short)]
    force: bool,
    /// Only check the command; needs neither root nor an engine
    #[arg(short = 'n')]
    check_only: bool,
    /// List rules with their counters
    #[arg(short = 'a')]
    counters: bool,
    /// List rules without 'ip from any to any'
    #[arg(short = 'c')]
    compact: bool,
    /// List rules with their sets
    #[arg(short = 'S')]
    sets: bool,
    /// List rules with the time of their last match, in UTC
    #[arg(short = 't')]
    dates: bool,
    /// The same, in Unix seconds
    #[arg(short = 'T')]
    seconds: bool,
    #[arg(short = 'N', short_aliases = ['d', 'e'], hide = true)]
    _without_effect: bool,
    /// Pass the file of commands through this program, with the words before the file as its arguments
    #[arg(short = 'p', value_name = "PROGRAM")]
    preprocessor: Option<String>,
    /// Look at the slivers' ruleset, which only the backend writes
    #[arg(long)]
    slivers: bool,
    #[arg(long, hide = true)]
    dnctl: bool,
    /// The engine's control socket
    #[arg(long, env = "DUMMYNET_SOCKET", default_value_os_t = Path::new(DEFAULT_RUN_DIR).join(SOCKET_NAME))]
    socket: PathBuf,
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    words: Vec<String>,
}

fn main() -> ExitCode {
    let mut words: Vec<_> = std::env::args_os().collect();
    // A single argument is a whole line, which may start with flags.
    if let [_, only] = &words[..]
        && let Some(line) = only.to_str().filter(|line| line.starts_with('-')).map(String::from)
    {
        words.splice(1.., script::without_comment(&line).into_iter().map(Into::into));
    }
    // What follows the preprocessor is its own.
    if let Some(flag) =
        words.iter().skip(1).take_while(|word| word.as_encoded_bytes().starts_with(b"-")).position(|word| word == "-p")
    {
        words.insert((flag + 3).min(words.len()), "--".into());
    }
    let arguments = match Arguments::try_parse_from(words) {
        Ok(arguments) => arguments,
        Err(error) => {
            error.print().ok();
            return ExitCode::from(if error.use_stderr() { Status::Usage as u8 } else { 0 });
        }
    };
    let print = |output: String| io::stdout().write_all(output.as_bytes());
    let written = match arguments.words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["simulate", ..] => simulate::run(&arguments.words),
        ["offline", ..] => Ok(converse(io::stdin().lock(), io::stdout(), answer_offline)),
        ["options", ref flags @ ..] => list_options(flags).map(print),
        ["wire", "ios", ..] => ios::run(&arguments.words[1..]).map(print),
        _ => run(&arguments).map(print),
    };
    let printed = written.and_then(|written| match written {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(Status::Unavailable.because(error.to_string())),
        _ => Ok(()),
    });
    printed.map_or_else(
        |refusal| {
            eprintln!("{}: {refusal}", if arguments.dnctl { "dnctl" } else { "ipfw" });
            ExitCode::from(refusal.status)
        },
        |()| ExitCode::SUCCESS,
    )
}

fn list_options(flags: &[&str]) -> Result<String, Refusal> {
    let options = ipfw::link_options();
    let line = |option: &LinkOption| match option.example {
        Some(example) => format!("{} {example}\n", option.name),
        None => format!("{}\n", option.name),
    };
    match flags {
        [] => Ok(options.iter().map(line).collect()),
        ["--json"] => Ok(format!("{}\n", serde_json::json!({ "options": options }))),
        _ => Err(Status::Usage.because("options takes only --json; write ipfw options, or ipfw options --json")),
    }
}

fn answer_offline(request: Request) -> Result<Answer, Refusal> {
    match request {
        Request::LinkOptions { words, files, course } => Answer::link_options(&words, &files, course),
        Request::RulesetRecordings { text } => Answer::ruleset_recordings(&text),
        _ => Err(Status::Unavailable.because("this request does not work offline; send it to the engine")),
    }
}

fn run(arguments: &Arguments) -> Result<String, Refusal> {
    let mut input = Input::read(&arguments.words, arguments.preprocessor.as_deref(), arguments.dnctl)?;
    let commands = input.parse()?;
    if arguments.slivers && !commands.iter().all(Command::only_reads) {
        return Err(Status::Usage.because("--slivers only shows; change a sliver's links with netconfig --sliver NAME"));
    }
    for (place, command) in commands.iter().enumerate() {
        if let Command::Add { number: Some(number @ DEFAULT_RULE..), .. } = command {
            let message = format!("{number}: expected a rule number from 1 to {}", DEFAULT_RULE - 1);
            return Err(input.blame(Refusal { command: Some(place), ..Status::BadValue.because(message) }));
        }
    }
    let flushes = matches!(
        commands[..],
        [Command::Flush
            | Command::Dummynet(_, Verb::Flush)
            | Command::Wire(Verb::Flush)
            | Command::Entry(EntryCommand::Flush)]
    );
    if arguments.check_only || (flushes && !confirmed(arguments)) {
        return Ok(String::new());
    }
    let Arguments { counters, compact, sets, dates, seconds, .. } = *arguments;
    let lines = commands
        .iter()
        .zip(&input.lines)
        .map(|(command, (_, typed))| command.numeric().unwrap_or_else(|| typed.clone()));
    let ruleset = if arguments.slivers { RulesetName::Slivers } else { RulesetName::Admin };
    let batch = Batch {
        quiet: arguments.quiet || input.is_quiet,
        style: Style { counters, compact, sets, dates, seconds },
        files: std::mem::take(&mut input.supplied.texts),
        more_recordings: std::mem::take(&mut input.supplied.recordings),
        ..Batch::new(ruleset, lines.collect())
    };
    let Batch { quiet, style, .. } = batch;
    send(&arguments.socket, batch).map_err(|refusal| {
        // As in the original, a number that is missing does not spare the others.
        for line in refusal.command.map_or_else(Vec::new, |_| input.one_for_each_number(&commands)) {
            let output = send(&arguments.socket, Batch { quiet, style, ..Batch::new(ruleset, vec![line]) });
            io::stdout().write_all(output.unwrap_or_default().as_bytes()).ok();
        }
        input.blame(refusal)
    })
}

fn send(socket: &Path, batch: Batch) -> Result<String, Refusal> {
    Ok(engine::run(socket, batch)?.lines().map(|line| with_accounts_names(line) + "\n").collect())
}

/// The engine knows only their numbers.
fn with_accounts_names(line: &str) -> String {
    if !line.starts_with(|first: char| first.is_ascii_digit()) {
        return line.into();
    }
    let mut words: Vec<String> = line.split(' ').map(Into::into).collect();
    for place in 2..words.iter().position(|word| word == "//").unwrap_or(words.len()) {
        let name = match (words[place - 2].as_str(), words[place - 1].as_str(), words[place].parse::<u32>()) {
            ("lookup", ..) => None,
            (_, "uid", Ok(uid)) => User::from_uid(uid.into()).ok().flatten().map(|user| user.name),
            (_, "gid", Ok(gid)) => Group::from_gid(gid.into()).ok().flatten().map(|group| group.name),
            _ => None,
        };
        name.into_iter().for_each(|name| words[place] = name);
    }
    words.join(" ")
}

fn confirmed(arguments: &Arguments) -> bool {
    if arguments.force || arguments.quiet || !io::stdin().is_terminal() {
        return true;
    }
    eprint!("Are you sure? [yn] ");
    io::stdin().lines().next().is_some_and(|line| line.is_ok_and(|answer| answer.trim().starts_with(['y', 'Y'])))
}
