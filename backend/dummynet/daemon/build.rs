//! Compiles the classifier with the C compiler in PyPI's `ziglang`, which brings the kernel's headers along.

use std::env;
use std::path::PathBuf;
use std::process::{Command, exit};

fn main() {
    println!("cargo::rerun-if-changed=classifier");
    let python = env::var("PYO3_PYTHON").unwrap_or_else(|_| "python3".into());
    let Some(headers) = kernel_headers(&python) else {
        eprintln!("{python} has no ziglang; run `{python} -m pip install ziglang`, or name another in PYO3_PYTHON");
        exit(1);
    };
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let status = Command::new(&python)
        .args(["-m", "ziglang", "cc", "-target", "bpfel-freestanding", "-mcpu=v3", "-O2", "-g", "-fno-sanitize=all"])
        .args(["-Wall", "-Wextra", "-Werror", "-fdebug-compilation-dir=.", "-c", "classifier/classifier.c", "-o"])
        .arg(out.join("classifier.o"))
        // The program's view of the kernel is the same on every machine, so one set of headers serves.
        .args(["x86-linux-any", "any-linux-any"].map(|set| format!("-isystem{}", headers.join(set).display())))
        .env("ZIG_GLOBAL_CACHE_DIR", out.join("zig-cache"))
        .env("ZIG_LOCAL_CACHE_DIR", out.join("zig-cache"))
        .status();
    if !status.is_ok_and(|status| status.success()) {
        eprintln!("the classifier did not compile");
        exit(1);
    }
}

fn kernel_headers(python: &str) -> Option<PathBuf> {
    let found = Command::new(python).args(["-c", "import ziglang; print(ziglang.__path__[0])"]).output().ok()?;
    let package = String::from_utf8(found.stdout).ok().filter(|_| found.status.success())?;
    Some(PathBuf::from(package.trim_end()).join("lib/libc/include"))
}
