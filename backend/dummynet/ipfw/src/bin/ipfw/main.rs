//! `ipfw`: sends one command to the engine and prints the answer.

mod files;
mod simulate;

use std::io::{self, BufRead, BufReader, ErrorKind, IsTerminal, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use ipfw::protocol::{
    Answer, Batch, DEFAULT_RUN_DIR, Reply, Request, RulesetName, SOCKET_NAME, VERSION, Versioned, converse,
};
use ipfw::{Command, Refusal, RuleText, Status, SystemNames};

const PATIENCE: Duration = Duration::from_secs(30);
const EXAMPLES: &str = "\
Commands:
  add [NUM] ACTION BODY [// comment]     delete NUM...     zero [NUM...]     flush
  list [NUM | LO-HI...]                  show [NUM | LO-HI...]
  pipe N config OPTIONS                  pipe show|zero|delete [N...]        pipe flush
  table T add KEY VALUE | delete KEY | list | flush
  simulate [--help] OPTIONS              offline

Examples:
  ipfw pipe 1 config bw 6Mbit/s delay 10ms
  ipfw add 100 pipe 1 tcp from any to 10.0.0.5 80 out
  ipfw --slivers show";

/// Rules and pipes of the netconfig engine, for root.
#[derive(Parser)]
#[command(version, after_help = EXAMPLES)]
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
    /// Look at the slivers' ruleset, which only the backend writes
    #[arg(long)]
    slivers: bool,
    /// The engine's control socket
    #[arg(long, env = "DUMMYNET_SOCKET", default_value_os_t = Path::new(DEFAULT_RUN_DIR).join(SOCKET_NAME))]
    socket: PathBuf,
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    words: Vec<String>,
}

fn main() -> ExitCode {
    let arguments = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(error) => {
            error.print().ok();
            return ExitCode::from(if error.use_stderr() { Status::Usage as u8 } else { 0 });
        }
    };
    let written = match arguments.words[0].as_str() {
        "simulate" => simulate::run(&arguments.words),
        "offline" => Ok(converse(io::stdin().lock(), io::stdout(), answer_offline)),
        _ => run(&arguments).map(|output| io::stdout().write_all(output.as_bytes())),
    };
    let printed = written.and_then(|written| match written {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(Status::Unavailable.because(error.to_string())),
        _ => Ok(()),
    });
    printed.map_or_else(
        |refusal| {
            eprintln!("ipfw: {refusal}");
            ExitCode::from(refusal.status)
        },
        |()| ExitCode::SUCCESS,
    )
}

fn answer_offline(request: Request) -> Result<Answer, Refusal> {
    match request {
        Request::LinkOptions { words, files, course } => Answer::link_options(&words, &files, course),
        _ => Err(Status::Unavailable.because("only link_options works offline; send the rest to the engine")),
    }
}

fn run(arguments: &Arguments) -> Result<String, Refusal> {
    let typed = arguments.words.join(" ");
    let (command, files) = files::supply(|files| Command::parse(&typed, &SystemNames, files))?;
    let reads_only =
        matches!(command, Command::List { .. } | Command::PipeShow(_) | Command::TableList(_) | Command::SliverList);
    if arguments.slivers && !reads_only {
        return Err(Status::Usage.because("--slivers only shows; change a sliver's links with netconfig --sliver NAME"));
    }
    if arguments.check_only || matches!(command, Command::Flush | Command::PipeFlush) && !confirmed(arguments) {
        return Ok(String::new());
    }
    let line = match command {
        // Written anew, so that names arrive as numbers.
        Command::Add { number: Some(number), rule } => format!("add {number} {}", RuleText(&rule)),
        Command::Add { number: None, rule } => format!("add {}", RuleText(&rule)),
        Command::List { .. } if arguments.counters => typed.replacen("list", "show", 1),
        _ => typed,
    };
    let ruleset = if arguments.slivers { RulesetName::Slivers } else { RulesetName::Admin };
    let batch = Batch {
        quiet: arguments.quiet,
        files: files.texts,
        recordings: files.recordings,
        ..Batch::new(ruleset, vec![line])
    };
    match ask(&arguments.socket, Request::Run(batch)).map_err(|error| unreachable(&arguments.socket, &error))? {
        Answer::Output { output } => Ok(output),
        Answer::Refused { error } => Err(error),
        _ => Err(Status::Unavailable.because("the engine's answer makes no sense; use the ipfw that came with it")),
    }
}

fn confirmed(arguments: &Arguments) -> bool {
    if arguments.force || arguments.quiet || !io::stdin().is_terminal() {
        return true;
    }
    eprint!("Are you sure? [yn] ");
    io::stdin().lines().next().is_some_and(|line| line.is_ok_and(|answer| answer.trim().starts_with(['y', 'Y'])))
}

fn ask(socket: &Path, request: Request) -> io::Result<Answer> {
    let mut stream = UnixStream::connect(socket)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    let mut line = serde_json::to_string(&Versioned { version: VERSION, body: request })? + "\n";
    stream.write_all(line.as_bytes())?;
    line.clear();
    BufReader::new(stream).read_line(&mut line)?;
    Ok(serde_json::from_str::<Versioned<Reply>>(&line)?.body.answer)
}

fn unreachable(socket: &Path, error: &io::Error) -> Refusal {
    let socket = socket.display();
    Status::Unavailable.because(match error.kind() {
        ErrorKind::PermissionDenied => format!("{socket} is root's; use sudo, or netconfig for your own links"),
        ErrorKind::NotFound | ErrorKind::ConnectionRefused => {
            format!("no engine listens at {socket}; start netconfigd or dummynetd, or set DUMMYNET_SOCKET")
        }
        _ => format!("the engine at {socket} did not answer ({error}); check that dummynetd is running"),
    })
}
