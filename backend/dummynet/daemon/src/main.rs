//! `dummynetd`, the engine.
//!
//! - [`kernel`] loads the classifier, keeps it on every interface, and tells it what to intercept.
//! - [`packets`] has the threads that run packets through the model and re-inject them, for links and topologies.
//! - [`control`] serves the socket, keeps the rulesets, and hands each change to the other two.
//! - [`topologies_only`] is the engine without [`kernel`]'s classifier, for a user who has no service.

mod allocator;
mod control;
mod kernel;
mod packets;
mod systemd;
mod topologies_only;

use std::fs::{DirBuilder, File};
use std::os::fd::AsFd;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Parser;
use ipfw::Recordings;
use ipfw::protocol::{DEFAULT_RUN_DIR, FAILURE_FILE_NAME, HANDLER_SOCKET_NAME, SOCKET_NAME, TOPOLOGY_SOCKET_NAME};
use nix::fcntl::{Flock, FlockArg};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sched::{CloneFlags, unshare};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::SignalFd;
use nix::sys::stat::{Mode, umask};

use crate::control::{Engine, NodeAccess, PacketPath, Peers, PrebuiltSets, StateDir, Topologies};
use crate::kernel::abi::MOST_WORKERS;
use crate::kernel::{Attach, Interfaces, Kernel, NO_SOCKET_CGROUPS, NodeSettings, Unverified, privileges};
use crate::packets::topology::{Governor, Tunnel};
use crate::packets::{Update, Workers};

/// The netconfig engine: ipfw and dummynet for the network namespace that it starts in.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// Where the control socket goes
    #[arg(long, default_value = DEFAULT_RUN_DIR, value_name = "DIR")]
    run_dir: PathBuf,
    /// Where the administrator's ruleset persists, and where pipes spill by default
    #[arg(long, default_value = "/var/lib/netconfig/engine", value_name = "DIR")]
    state_dir: PathBuf,
    /// How the classifier is attached to interfaces
    #[arg(long, value_enum, default_value_t = Attach::Auto)]
    attach: Attach,
    /// Threads that move packets, each with a ring of 64 MiB [default: one for four cores]
    #[arg(long, env = "DUMMYNET_WORKERS", value_parser = clap::value_parser!(u8).range(1..=MOST_WORKERS as i64))]
    workers: Option<u8>,
    /// Only load and attach the classifier, in a network namespace of its own, and say whether that worked
    #[arg(long)]
    check: bool,
    /// Run topologies and nothing else, which needs no privileges
    #[arg(long, conflicts_with = "check")]
    topologies_only: bool,
    /// Stop when the standard input ends
    #[arg(long)]
    ends_with_input: bool,
}

impl Arguments {
    fn workers(&self) -> usize {
        let by_cores = || (std::thread::available_parallelism().map_or(1, usize::from) / 4).clamp(1, MOST_WORKERS);
        self.workers.map_or_else(by_cores, usize::from)
    }
}

/// `EX_CONFIG`, after which the unit does not start the engine again.
const UNVERIFIED: u8 = 78;

fn main() -> ExitCode {
    allocator::keep_freed_memory();
    let arguments = Arguments::parse();
    let outcome = if arguments.check { check(&arguments) } else { run(&arguments) };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    let unverified = error.downcast_ref::<Unverified>();
    for line in unverified.iter().flat_map(|refusal| &refusal.log) {
        log(&format!("verifier: {line}"));
    }
    // The cause comes last, where the backend looks for it.
    log(&format!("{error:#}"));
    unverified.map_or(ExitCode::FAILURE, |_| UNVERIFIED.into())
}

fn check(arguments: &Arguments) -> Result<()> {
    privileges::check()?;
    match unshare(CloneFlags::CLONE_NEWNET) {
        // Clusters set user.max_net_namespaces to 0, which holds for root too.
        Err(nix::Error::ENOSPC) => {
            kernel::verify()?;
            println!("the classifier loads; attaching it was not tried, since no network namespace may be made");
            return Ok(());
        }
        made => made.context("cannot make a network namespace for the check; run it as root")?,
    }
    let kernel = Kernel::load(arguments.attach, arguments.workers(), &Arc::default())?;
    let covered = kernel.interfaces.coverage.covered();
    ensure!(covered.problems.is_empty(), covered.problems.join("; "));
    println!("the classifier loads, and attaches by {}", covered.method);
    if !kernel.steering.cgroup_probe.sockets_have_cgroups() {
        println!("{NO_SOCKET_CGROUPS}");
    }
    Ok(())
}

/// Unlike `eprintln!`, this survives the death of whoever was reading.
fn log(message: &str) {
    use std::io::Write;
    writeln!(std::io::stderr(), "dummynetd: {message}").ok();
}

fn random() -> u64 {
    getrandom::u64().expect("Linux has getrandom")
}

fn run(arguments: &Arguments) -> Result<()> {
    // Blocked before any thread starts, so that only the descriptor receives them.
    let stop_signals = SigSet::from_iter([Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP]);
    stop_signals.thread_block()?;
    let stop = SignalFd::new(&stop_signals)?;

    if arguments.topologies_only {
        kernel::enter_own_network()?;
    } else {
        privileges::check()?;
    }
    if arguments.ends_with_input {
        std::thread::spawn(stop_at_end_of_input);
    }
    let _lock = claim(&arguments.run_dir)?;
    let sockets = [SOCKET_NAME, HANDLER_SOCKET_NAME, TOPOLOGY_SOCKET_NAME].map(|name| arguments.run_dir.join(name));
    let (requests, maps) = (control::listen(&sockets[0])?, control::listen(&sockets[2])?);
    let outcome = if arguments.topologies_only {
        topologies_only::start(requests, maps)?;
        println!("ready");
        stop.read_signal().map(drop).map_err(Into::into)
    } else {
        emulate_node(arguments, &stop, [requests, control::listen(&sockets[1])?, maps])
    };
    sockets.iter().for_each(|socket| _ = std::fs::remove_file(socket));
    outcome
}

fn stop_at_end_of_input() {
    std::io::copy(&mut std::io::stdin(), &mut std::io::sink()).ok();
    nix::sys::signal::kill(nix::unistd::getpid(), Signal::SIGTERM).ok();
}

/// Serves the node's interfaces, and topologies too, until a signal comes.
fn emulate_node(arguments: &Arguments, stop: &SignalFd, [requests, handlers, maps]: [UnixListener; 3]) -> Result<()> {
    let settings = Arc::new(NodeSettings::in_directory(&arguments.run_dir));
    let Kernel { mut interfaces, steering, exits, ends } = load_kernel(arguments, &settings)?;
    let leak = stop_saving_tcp_metrics(&settings);
    // Loading has read all of the kernel's types.
    allocator::return_freed_memory();
    let workers = Workers::spawn(ends, &exits)?;
    let (tunnel, governor) = (Tunnel::open()?, Governor::spawn()?);
    privileges::keep_only(privileges::FOR_CONTROL)?;
    let recordings = Arc::new(Recordings::with_reader_thread()?);
    let topologies =
        Topologies::new(recordings.clone(), governor, Some(NodeAccess { tunnel, witnesses: exits.witnesses }));
    control::serve(maps, Peers::Uncontained, topologies, control::serve_topology_requests);
    workers.apply(vec![Update::Surroundings(interfaces.surroundings.clone())]);
    let state_dir = StateDir(std::path::absolute(&arguments.state_dir)?);
    let path = PacketPath::new(interfaces.coverage.clone(), steering, workers.clone(), recordings.clone(), state_dir);
    let engine = Arc::new(Mutex::new(Engine::new(path, leak)));
    control::serve(handlers, Peers::Uncontained, workers.clone(), control::serve_handler);
    // On a thread of its own, since this one has to attach to what the ruleset needs.
    let served = engine.clone();
    std::thread::spawn(move || {
        control::lock(&served).restore();
        let shared = (served.clone(), Arc::new(PrebuiltSets::new(recordings)));
        control::serve(requests, Peers::Uncontained, shared, control::serve_requests);
        println!("ready");
        systemd::notify("READY=1");
        systemd::feed_watchdog(move || control::lock(&served).await_packet_thread());
    });

    let outcome = follow(&mut interfaces, stop, &workers);
    // Keeping the lock to the end holds back any request that is still coming.
    let engine = control::lock(&engine);
    interfaces.detach_all();
    engine.stop();
    settings.restore_all();
    std::mem::forget(engine);
    outcome
}

/// Leaves the cause of a failure in the run directory, for a backend that did not start this engine.
fn load_kernel(arguments: &Arguments, settings: &Arc<NodeSettings>) -> Result<Kernel> {
    let note = arguments.run_dir.join(FAILURE_FILE_NAME);
    let loaded = Kernel::load(arguments.attach, arguments.workers(), settings);
    match &loaded {
        Ok(_) => std::fs::remove_file(note).ok(),
        Err(error) => std::fs::write(note, format!("{error:#}\n")).ok(),
    };
    loaded
}

/// The kernel would start anyone's next connection to a host from the emulated round trip of the last.
/// Returns the problem, if it cannot be kept from that.
fn stop_saving_tcp_metrics(settings: &NodeSettings) -> Option<String> {
    let error = settings.set_sysctl("net/ipv4/tcp_no_metrics_save", "1").err()?;
    let problem = format!(
        "TCP remembers emulated round trips, since net.ipv4.tcp_no_metrics_save cannot be set ({error}); set it to 1"
    );
    log(&problem);
    Some(problem)
}

/// Makes the run directory, and takes it for this engine alone.
fn claim(run_dir: &Path) -> Result<Flock<File>> {
    let shown = run_dir.display();
    umask(Mode::S_IWGRP | Mode::S_IWOTH);
    let file = DirBuilder::new()
        .recursive(true)
        .mode(0o755)
        .create(run_dir)
        .and_then(|()| File::options().create(true).append(true).mode(0o600).open(run_dir.join("dummynet.lock")))
        .with_context(|| format!("cannot write in {shown}; name another directory with --run-dir"))?;
    Flock::lock(file, FlockArg::LockExclusiveNonblock)
        .map_err(|_| anyhow!("another dummynetd uses {shown}; stop it, or name another directory with --run-dir"))
}

fn follow(interfaces: &mut Interfaces, stop: &SignalFd, workers: &Workers) -> Result<()> {
    loop {
        let [links, guests, sunk] = interfaces.sources();
        let mut waiting = [stop.as_fd(), links, guests, sunk].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        match poll(&mut waiting, PollTimeout::NONE) {
            Ok(_) | Err(nix::Error::EINTR) => {}
            Err(error) => return Err(error.into()),
        }
        let [stops, has_news, has_orders, has_sunk] = waiting.map(|source| source.any() == Some(true));
        if stops {
            return Ok(());
        }
        if has_sunk {
            interfaces.drain_private_device();
        }
        if has_news || has_orders {
            interfaces.catch_up(|surroundings| workers.apply(vec![Update::Surroundings(surroundings)]));
        }
    }
}
