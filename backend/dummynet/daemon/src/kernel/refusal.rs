//! Says why the kernel would not take the classifier.

use std::error::Error;
use std::{fmt, io};

use aya::programs::ProgramError;
use nix::errno::Errno;

/// The verifier's log runs to megabytes, and its end says why.
const LINES_KEPT: usize = 40;
/// The lines with which the verifier closes its log, whatever it found.
const STATISTICS: [&str; 3] = ["verification time", "stack depth", "processed "];

/// The verifier has refused a program, and will again until the kernel or the engine changes.
#[derive(Debug)]
pub(crate) struct Unverified {
    program: &'static str,
    /// The end of the verifier's log.
    pub log: Vec<String>,
}

impl fmt::Display for Unverified {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let kernel = nix::sys::utsname::uname().map_err(|_| fmt::Error)?;
        write!(
            formatter,
            "the verifier of Linux {} refused the classifier (program {})",
            kernel.release().display(),
            self.program
        )
    }
}

impl Error for Unverified {}

pub(super) fn of_program(program: &'static str, error: ProgramError) -> anyhow::Error {
    let ProgramError::LoadError { verifier_log, .. } = &error else { return of_call(error) };
    let log = verifier_log.to_string();
    // The newest kernels close it with a line for each function too, which would crowd out the reason.
    let lines = Vec::from_iter(log.lines().filter(|line| !line.contains(" insns_self ")));
    if lines.iter().all(|line| STATISTICS.iter().any(|start| line.starts_with(start))) {
        return of_call(error);
    }
    let end = &lines[lines.len().saturating_sub(LINES_KEPT)..];
    Unverified { program, log: end.iter().map(ToString::to_string).collect() }.into()
}

/// Explains a failed call of `bpf(2)` that never reached the verifier.
pub(super) fn of_call(error: impl Error + Send + Sync + 'static) -> anyhow::Error {
    let error = anyhow::Error::new(error);
    let code = error.chain().find_map(|cause| cause.downcast_ref::<io::Error>()?.raw_os_error());
    let message = match code.map(Errno::from_raw) {
        Some(Errno::ENOSYS) => "the kernel has no eBPF; boot one with CONFIG_BPF_SYSCALL".into(),
        Some(Errno::EPERM) => FORBIDDEN.into(),
        Some(Errno::ENOMEM) => "the kernel has no memory for the classifier; free some, or use fewer workers".into(),
        _ => format!("the kernel cannot load the classifier: {}", error.root_cause()),
    };
    anyhow::Error::msg(message)
}

pub(super) const FORBIDDEN: &str = "the kernel does not let this process use eBPF; \
    run it as root outside any user namespace, with no seccomp filter against bpf and no limit on locked memory";
