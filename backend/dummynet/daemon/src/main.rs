//! `dummynetd`, the engine.
//!
//! - [`kernel`] loads the classifier, keeps it on every interface, and tells it what to take.
//! - [`packets`] is the packet thread: from the ring, through the model, back to the kernel.
//! - [`control`] serves the socket, keeps the rulesets, and hands each change to the other two.

mod control;
mod kernel;
mod packets;
mod systemd;

use std::fs::{DirBuilder, File};
use std::os::fd::AsFd;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, anyhow};
use clap::Parser;
use ipfw::Recordings;
use ipfw::protocol::{DEFAULT_RUN_DIR, SOCKET_NAME};
use nix::fcntl::{Flock, FlockArg};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::SignalFd;
use nix::sys::stat::{Mode, umask};

use crate::control::Engine;
use crate::kernel::{Attach, Interfaces, Kernel, privileges};

/// The netconfig engine: ipfw and dummynet for the network namespace that it starts in.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// Where the control socket goes
    #[arg(long, default_value = DEFAULT_RUN_DIR, value_name = "DIR")]
    run_dir: PathBuf,
    /// How the classifier is attached to interfaces
    #[arg(long, value_enum, default_value_t = Attach::Auto)]
    attach: Attach,
}

fn main() -> ExitCode {
    match run(&Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            log(&format!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

/// Unlike `eprintln!`, this survives the death of whoever was reading.
fn log(message: &str) {
    use std::io::Write;
    writeln!(std::io::stderr(), "dummynetd: {message}").ok();
}

fn run(arguments: &Arguments) -> Result<()> {
    // Blocked before any thread starts, so that only the descriptor receives them.
    let stop_signals = SigSet::from_iter([Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP]);
    stop_signals.thread_block()?;
    let stop = SignalFd::new(&stop_signals)?;

    privileges::check()?;
    let _lock = claim(&arguments.run_dir)?;
    let socket = arguments.run_dir.join(SOCKET_NAME);
    let listener = control::listen(&socket)?;
    let Kernel { mut interfaces, steering, ring, injector } = Kernel::load(arguments.attach)?;
    let worker = packets::spawn(ring, injector)?;
    privileges::keep_only(privileges::FOR_CONTROL)?;
    let recordings = Recordings::with_reader_thread()?;
    let engine = Arc::new(Mutex::new(Engine::new(interfaces.coverage.clone(), steering, worker, recordings)));
    control::serve(listener, engine.clone());
    println!("ready");
    systemd::notify("READY=1");
    let watched = engine.clone();
    systemd::feed_watchdog(move || control::lock(&watched).await_packet_thread());

    let outcome = follow(&mut interfaces, &stop);
    // Keeping the lock to the end holds back any request that is still coming.
    let engine = control::lock(&engine);
    interfaces.detach_all();
    engine.stop();
    std::fs::remove_file(&socket).ok();
    std::mem::forget(engine);
    outcome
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

fn follow(interfaces: &mut Interfaces, stop: &SignalFd) -> Result<()> {
    loop {
        let [links, guests] = interfaces.sources();
        let mut waiting = [stop.as_fd(), links, guests].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        match poll(&mut waiting, PollTimeout::NONE) {
            Ok(_) if waiting[0].any() == Some(true) => return Ok(()),
            Ok(_) | Err(nix::Error::EINTR) => interfaces.catch_up(),
            Err(error) => return Err(error.into()),
        }
    }
}
