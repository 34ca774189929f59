//! The keeper: a process between skillpkg and a worker, which sees to it that nothing outlives either.
//!
//! It adopts every orphan of the worker, however that detached itself. It also holds the reading end of a pipe, the
//! lifeline, which closes when skillpkg lets go or dies in any way. When that happens, or the worker exits, it kills
//! its children until it has none. It stays outside the confinement, so a confined skill cannot touch it.
//!
//! All but the first lines of [`attach`] runs in a fork of a program with threads, and so must not allocate or lock.

use std::ffi::CStr;
use std::io::{self, PipeWriter, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags, RawDir, open, openat};
use rustix::process::{self, Pid, Resource, Signal, WaitOptions};

use super::confine::Rules;

/// Where the kernel cannot close a range of descriptors, this many are closed one by one.
const MOST_DESCRIPTORS: u64 = 1 << 16;
const KILLED: i32 = 128 + libc::SIGKILL;

/// Makes `command` start a keeper, whose child is the program, under `rules`. Returns the lifeline.
pub(super) fn attach(command: &mut Command, mut rules: Option<Rules>) -> io::Result<PipeWriter> {
    let (watched, lifeline) = io::pipe()?;
    let limit = process::getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).min(MOST_DESCRIPTORS) as i32;
    #[expect(unsafe_code, reason = "only `pre_exec` can act between `fork` and `exec`")]
    // SAFETY: the closure and all that it calls make only system calls, on memory that is on the stack or was prepared
    // before the fork. The keeper closes descriptors that other values own, but never returns to those values.
    unsafe {
        command.pre_exec(move || {
            let checked = |result: i32| if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) };
            // A session of its own has no terminal, and gets none of the signals meant for skillpkg's group.
            let keeper = process::setsid()?;
            process::set_child_subreaper(Some(keeper))?;
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            let (mut signals, mut usual) = (std::mem::zeroed(), std::mem::zeroed());
            libc::sigfillset(&mut signals);
            libc::sigprocmask(libc::SIG_SETMASK, &signals, &mut usual);

            let Some(worker) = Pid::from_raw(checked(libc::fork())?) else {
                libc::sigprocmask(libc::SIG_SETMASK, &usual, std::ptr::null_mut());
                if libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) < 0 {
                    (3..limit).for_each(|descriptor| _ = libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC));
                }
                process::setpgid(None, None)?;
                process::set_parent_process_death_signal(Some(Signal::KILL))?;
                return rules.as_mut().map_or(Ok(()), Rules::enforce);
            };

            libc::dup2(watched.as_raw_fd(), 0);
            if libc::syscall(libc::SYS_close_range, 1, u32::MAX, 0) < 0 {
                (1..limit).for_each(|descriptor| _ = libc::close(descriptor));
            }
            // Another name, so that whoever kills skillpkg by name leaves the keeper to clean up.
            let _ = rustix::thread::set_name(c"skill-keeper");
            libc::sigemptyset(&mut signals);
            libc::sigaddset(&mut signals, libc::SIGCHLD);
            let deaths = checked(libc::signalfd(-1, &signals, libc::SFD_NONBLOCK));
            let status =
                deaths.map_or(KILLED, |it| watch(worker, BorrowedFd::borrow_raw(0), BorrowedFd::borrow_raw(it)));
            kill_children(keeper);
            libc::_exit(status)
        });
    }
    Ok(lifeline)
}

/// Reaps children until the worker exits or the lifeline closes. Returns the worker's status, as a shell gives it.
fn watch(worker: Pid, lifeline: BorrowedFd, deaths: BorrowedFd) -> i32 {
    loop {
        while let Ok(Some((child, status))) = process::wait(WaitOptions::NOHANG) {
            if child == worker {
                return status.exit_status().or(status.terminating_signal().map(|it| 128 + it)).unwrap_or(KILLED);
            }
        }
        let mut events = [PollFd::new(&lifeline, PollFlags::IN), PollFd::new(&deaths, PollFlags::IN)];
        let _ = poll(&mut events, None);
        if !events[0].revents().is_empty() {
            kill(worker);
            let _ = process::waitpid(Some(worker), WaitOptions::empty());
            return KILLED;
        }
        let _ = rustix::io::read(deaths, &mut [0; 1024]);
    }
}

/// An unreaped child's id cannot have passed to another process, nor to another's group.
fn kill(child: Pid) {
    let _ = process::kill_process_group(child, Signal::KILL);
    let _ = process::kill_process(child, Signal::KILL);
}

/// Each death hands the keeper that process's children. It gives up on those that it cannot end in a few seconds.
fn kill_children(keeper: Pid) {
    for _ in 0..3000 {
        loop {
            match process::wait(WaitOptions::NOHANG) {
                Ok(Some(_)) => {}
                Ok(None) => break,
                Err(_) => return,
            }
        }
        if for_each_child(keeper, kill).is_err() {
            return;
        }
        let _ = poll(&mut [], Some(&Timespec { tv_sec: 0, tv_nsec: 1_000_000 }));
    }
}

fn for_each_child(parent: Pid, visit: fn(Pid)) -> io::Result<()> {
    let processes = open(c"/proc", OFlags::RDONLY | OFlags::DIRECTORY, Mode::empty())?;
    let mut buffer = [MaybeUninit::uninit(); 4096];
    let mut entries = RawDir::new(&processes, &mut buffer);
    while let Some(entry) = entries.next() {
        let process = pid(entry?.file_name().to_bytes());
        if let Some(child) = process.filter(|&it| parent_of(processes.as_fd(), it) == Some(parent)) {
            visit(child);
        }
    }
    Ok(())
}

/// A process's `stat` starts `ID (NAME) STATE PARENT`, and the name may hold any character.
fn parent_of(processes: BorrowedFd, process: Pid) -> Option<Pid> {
    let (mut path, mut stat) = ([0; 32], [0; 256]);
    write!(&mut path[..], "{}/stat", process.as_raw_nonzero()).ok()?;
    let file = openat(processes, CStr::from_bytes_until_nul(&path).ok()?, OFlags::RDONLY, Mode::empty()).ok()?;
    let length = rustix::io::read(file, &mut stat).ok()?;
    pid(stat[..length].rsplit(|&byte| byte == b')').next()?.split(|&byte| byte == b' ').nth(2)?)
}

fn pid(digits: &[u8]) -> Option<Pid> {
    str::from_utf8(digits).ok()?.parse().ok().filter(|&id: &i32| id > 1).and_then(Pid::from_raw)
}
