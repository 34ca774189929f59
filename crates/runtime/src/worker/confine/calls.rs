//! The seccomp filters: the system calls that would lead round Landlock.

use std::collections::BTreeMap;

use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter, SeccompRule,
    sock_filter,
};

use super::Kernel;

/// Calls too new for `libc` to name everywhere. Their numbers are the same on every architecture.
const FCHMODAT2: i64 = 452;
const SETXATTRAT: i64 = 463;
const REMOVEXATTRAT: i64 = 466;
const FILE_SETATTR: i64 = 469;
const FS_IOC_FSSETXATTR: u64 = 0x401c_5820;
/// Each names the process that gets a signal when a descriptor is ready: `F_SETOWN` and `F_SETOWN_EX` of `fcntl`,
/// and `FIOSETOWN` and `SIOCSPGRP` of `ioctl`.
const SET_OWNER_COMMANDS: [u64; 2] = [libc::F_SETOWN as u64, 15];
const SET_OWNER_REQUESTS: [u64; 2] = [0x8901, 0x8902];

#[rustfmt::skip]
const REFUSED_CALLS: &[i64] = {
    use libc::*;
    &[
        // io_uring opens sockets without a system call.
        SYS_io_uring_setup, SYS_io_uring_enter, SYS_io_uring_register,
        // Other processes, and what they share.
        SYS_ptrace, SYS_process_vm_readv, SYS_process_vm_writev, SYS_pidfd_getfd, SYS_ioprio_set,
        SYS_shmget, SYS_shmat, SYS_shmctl, SYS_semget, SYS_semop, SYS_semtimedop, SYS_semctl,
        SYS_msgget, SYS_msgsnd, SYS_msgrcv, SYS_msgctl, SYS_mq_open, SYS_mq_unlink,
        SYS_keyctl, SYS_add_key, SYS_request_key,
        // Parts of the kernel that no skill needs.
        SYS_bpf, SYS_perf_event_open, SYS_userfaultfd, SYS_syslog, SYS_unshare, SYS_setns, SYS_open_by_handle_at,
        // What Landlock does not judge: watching files, and changing anything but their content.
        SYS_inotify_add_watch, SYS_fanotify_mark, SYS_fchmodat, FCHMODAT2, SYS_fchownat, FILE_SETATTR,
        SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr, SETXATTRAT,
        SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr, REMOVEXATTRAT,
    ]
};
#[cfg(target_arch = "x86_64")]
const REFUSED_OLD_CALLS: &[i64] =
    &[libc::SYS_chmod, libc::SYS_chown, libc::SYS_lchown, libc::SYS_utime, libc::SYS_utimes, libc::SYS_futimesat];
#[cfg(not(target_arch = "x86_64"))]
const REFUSED_OLD_CALLS: &[i64] = &[];
#[rustfmt::skip]
const SIGNALLING_CALLS: [i64; 6] = [
    libc::SYS_kill, libc::SYS_tkill, libc::SYS_tgkill,
    libc::SYS_rt_sigqueueinfo, libc::SYS_rt_tgsigqueueinfo, libc::SYS_pidfd_send_signal,
];

/// Matches a call when each of these arguments, an `int` given by its place, compares so.
fn when<const N: usize>(tests: [(u8, seccompiler::SeccompCmpOp, u64); N]) -> Result<SeccompRule, BackendError> {
    let conditions =
        tests.map(|(place, test, value)| SeccompCondition::new(place, SeccompCmpArgLen::Dword, test, value));
    SeccompRule::new(conditions.into_iter().collect::<Result<_, _>>()?)
}

/// `utimensat` acts on a descriptor when its path is null.
fn when_path(test: seccompiler::SeccompCmpOp) -> Result<SeccompRule, BackendError> {
    SeccompRule::new(vec![SeccompCondition::new(1, SeccompCmpArgLen::Qword, test, 0)?])
}

/// A call with no rules always matches.
fn compile(calls: BTreeMap<i64, Vec<SeccompRule>>, errno: i32) -> Result<BpfProgram, BackendError> {
    let architecture = std::env::consts::ARCH.try_into()?;
    SeccompFilter::new(calls, SeccompAction::Allow, SeccompAction::Errno(errno as u32), architecture)?.try_into()
}

pub fn refused(network: bool, kernel: Kernel) -> Result<BpfProgram, BackendError> {
    let mut calls: BTreeMap<_, _> = REFUSED_CALLS.iter().chain(REFUSED_OLD_CALLS).map(|&call| (call, vec![])).collect();
    let not_internet = when([(0, Ne, libc::AF_INET as u64), (0, Ne, libc::AF_INET6 as u64)])?;
    calls.insert(libc::SYS_socket, if network { vec![not_internet] } else { vec![] });
    // One of a pair of datagram sockets can still send to any address.
    let of_type = |kind: i32| when([(1, MaskedEq(0xf), kind as u64)]);
    let not_unix = when([(0, Ne, libc::AF_UNIX as u64)])?;
    calls.insert(libc::SYS_socketpair, vec![not_unix, of_type(libc::SOCK_DGRAM)?, of_type(libc::SOCK_RAW)?]);
    calls.insert(libc::SYS_utimensat, vec![when_path(Ne)?]);
    for call in [libc::SYS_prlimit64, libc::SYS_sched_setscheduler, libc::SYS_sched_setattr] {
        calls.insert(call, vec![when([(0, Ne, 0)])?]);
    }
    calls.insert(libc::SYS_setpriority, vec![when([(0, Ne, 0)])?, when([(1, Ne, 0)])?]);
    #[allow(clippy::unnecessary_cast, reason = "musl gives these another type")]
    let requests = [libc::TIOCSTI as u64, libc::FS_IOC_SETFLAGS as u64, FS_IOC_FSSETXATTR];
    let asking = |requests: &[u64]| requests.iter().map(|&it| when([(1, Eq, it)])).collect::<Result<Vec<_>, _>>();
    calls.insert(libc::SYS_ioctl, asking(&requests)?);
    // As with `unshare`, a user namespace would give back every capability.
    let new_user = libc::CLONE_NEWUSER as u64;
    calls.insert(libc::SYS_clone, vec![when([(0, MaskedEq(new_user), new_user)])?]);
    if !kernel.limits_signals {
        calls.extend(SIGNALLING_CALLS.map(|call| (call, vec![])));
        calls.insert(libc::SYS_fcntl, asking(&SET_OWNER_COMMANDS)?);
        calls.entry(libc::SYS_ioctl).or_default().extend(asking(&SET_OWNER_REQUESTS)?);
    }
    if !kernel.limits_truncation {
        let truncating = libc::O_TRUNC as u64;
        let while_reading = |place| when([(place, MaskedEq(truncating | libc::O_ACCMODE as u64), truncating)]);
        calls.extend([(libc::SYS_truncate, vec![]), (libc::SYS_openat2, vec![])]);
        calls.insert(libc::SYS_openat, vec![while_reading(2)?]);
        #[cfg(target_arch = "x86_64")]
        calls.insert(libc::SYS_open, vec![while_reading(1)?]);
    }

    // These are said not to exist. No filter can read the flags of `clone3`, and programs then use `clone`.
    // The x32 interface offers each call again under a number with this bit, and seccompiler does not look at it.
    const X32: u32 = 0x4000_0000;
    let step = |code: u32, k, jt, jf| sock_filter { code: code as u16, jt, jf, k };
    let mut program = vec![
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, libc::SYS_clone3 as u32, 1, 0),
        step(libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K, X32, 0, 1),
        step(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32, 0, 0),
    ];
    program.extend(compile(calls, libc::EPERM)?);
    Ok(program)
}

/// These would work on a file that is open only for reading. Programs that copy files give up when they fail, so they
/// report success and do nothing.
pub fn ignored() -> Result<BpfProgram, BackendError> {
    let calls = [(libc::SYS_fchmod, vec![]), (libc::SYS_fchown, vec![]), (libc::SYS_utimensat, vec![when_path(Eq)?])];
    compile(calls.into(), 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Prints the statements that are not refused. The only process and file that they touch are its own.
    const SCRIPT: &str = r#"
import fcntl, os, socket, struct, sys
own, (end, _), path = os.getpid(), socket.socketpair(), sys.argv[1]
for code in sys.argv[2:]:
    try:
        exec(code)
        print(code)
    except PermissionError:
        pass
"#;

    #[test]
    fn the_filter_makes_up_for_what_an_older_landlock_lacks() {
        let (allowed, file) = ("open(path, 'w')", tempfile::NamedTempFile::new().unwrap());
        let statements = [
            allowed,
            "os.kill(own, 0)",
            "fcntl.fcntl(end, fcntl.F_SETOWN, own)",
            "fcntl.fcntl(end, 15, struct.pack('ii', 1, own))",
            "fcntl.ioctl(end, 0x8901, struct.pack('i', own))",
            "fcntl.ioctl(end, 0x8902, struct.pack('i', own))",
            "os.truncate(path, 0)",
            "os.open(path, os.O_RDONLY | os.O_TRUNC)",
        ];
        let host = crate::Host { variables: std::env::vars().collect(), memo: None };
        let python = crate::worker::find_python(None, &host).unwrap();
        for (is_new, expected) in [(true, &statements[..]), (false, &[allowed])] {
            let kernel = Kernel { limits_files: true, limits_truncation: is_new, limits_signals: is_new };
            // A filter binds one thread, and what that starts.
            let run = || {
                seccompiler::apply_filter(&refused(false, kernel).unwrap()).unwrap();
                std::process::Command::new(&python).args(["-c", SCRIPT]).arg(file.path()).args(statements).output()
            };
            let output = std::thread::scope(|scope| scope.spawn(run).join()).unwrap().unwrap();
            assert!(output.status.success(), "{output:?}");
            assert_eq!(Vec::from_iter(str::from_utf8(&output.stdout).unwrap().lines()), expected);
        }
    }
}
