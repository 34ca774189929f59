//! Faults in a real program, injected by `strace`, so that the product needs no fail points of its own.

use std::process::Command;

use super::{World, is_thorough, read, skip};

/// The system calls that change a disk. Not every processor has all of them.
pub const WRITES: [&str; 15] = [
    "mkdir",
    "mkdirat",
    "write",
    "pwrite64",
    "rename",
    "renameat",
    "renameat2",
    "link",
    "linkat",
    "symlink",
    "unlink",
    "unlinkat",
    "rmdir",
    "fsync",
    "fdatasync",
];
pub const KILL: &str = "signal=KILL";
pub const FULL_DISK: &str = "error=ENOSPC";

/// A fault at the `nth` time that a thread makes a system call.
#[derive(Debug)]
pub struct Point<'a> {
    pub fault: &'a str,
    pub call: &'a str,
    pub nth: usize,
}

impl Point<'_> {
    /// Add a program and its arguments, or `-p` and the id of a process.
    pub fn strace(&self, world: &World) -> Command {
        let (Self { fault, call, nth }, mut strace) = (self, world.command("strace"));
        strace.arg("-fo").arg(world.path("trace"));
        strace.args([format!("--trace=?{call}"), format!("--inject=?{call}:{fault}:when={nth}")]);
        strace
    }

    /// Whether the last run of [`Self::strace`] came as far as this point.
    pub fn was_reached(&self, world: &World) -> bool {
        let trace = read(&world.path("trace"));
        trace.contains("(INJECTED)") || trace.contains("killed by SIGKILL")
    }
}

/// Calls `attempt` at every `stride`th point, or in a thorough run at all, and returns how many were reached.
/// `attempt` returns whether its point was.
pub fn at_points(faults: &[&str], calls: &[&str], stride: usize, mut attempt: impl FnMut(&Point) -> bool) -> usize {
    let (stride, mut reached) = (if is_thorough() { 1 } else { stride }, 0);
    for (fault, call) in faults.iter().flat_map(|fault| calls.iter().map(move |call| (*fault, *call))) {
        let nths = (1 + reached % stride..).step_by(stride);
        reached += nths.take_while(|&nth| attempt(&Point { fault, call, nth })).count();
    }
    reached
}

/// False, and the test is skipped, if `strace` cannot run.
pub fn can_trace(world: &World) -> bool {
    let works = world.command("strace").arg("true").output().is_ok_and(|it| it.status.success());
    if !works {
        skip("`strace` is missing, or this system lets no process trace another");
    }
    works
}
