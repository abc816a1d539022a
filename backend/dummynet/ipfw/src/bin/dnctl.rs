//! `dnctl`: the half of `ipfw` that is about pipes, queues and schedulers.

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let ipfw = std::env::current_exe().map_or_else(|_| "ipfw".into(), |own| own.with_file_name("ipfw"));
    let error = Command::new(&ipfw).arg("--dnctl").args(std::env::args_os().skip(1)).exec();
    eprintln!("dnctl: cannot run {} ({error}); install netconfig again", ipfw.display());
    ExitCode::from(69)
}
