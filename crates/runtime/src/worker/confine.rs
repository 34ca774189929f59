//! Confinement on Linux. Landlock decides which files a worker may open, and seccomp refuses the system calls that
//! would lead round it. Both are prepared in skillpkg, and enforced in the child before it runs the program.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetError, RulesetStatus, Scope, path_beneath_rules,
};
use rustix::fs::{Mode, OFlags};
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter, SeccompRule,
    TargetArch, sock_filter,
};
use skillpkg_format::{Result, bail};

use super::Launch;

/// The rights that these rules were written for. An older kernel lacks some, and seccomp makes up for those.
const LANDLOCK: ABI = ABI::V6;

const SYSTEM_PREFIXES: [&str; 3] = ["/", "/usr", "/usr/local"];
/// Not the whole prefix: images often keep the project in `/usr/src`.
const SYSTEM_FOLDERS: [&str; 7] = ["bin", "sbin", "lib", "lib32", "lib64", "libexec", "share"];
/// What an interpreter needs of the prefix that it is installed in, which may be the user's home.
const INTERPRETER_FOLDERS: [&str; 4] = ["lib", "lib64", "ssl/cacert.pem", "share/zoneinfo"];
#[rustfmt::skip]
const SYSTEM_FILES: &[&str] = &[
    "/nix/store", "/home/linuxbrew/.linuxbrew/Cellar",
    "/etc/ld.so.cache", "/etc/localtime", "/etc/timezone", "/etc/mime.types", "/etc/os-release", "/etc/fonts",
    "/etc/ssl/openssl.cnf", "/etc/pki/tls/openssl.cnf", "/etc/crypto-policies",
    "/dev/zero", "/dev/random", "/dev/urandom",
    "/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/sys/devices/system/cpu",
];
/// For looking up names and checking certificates. The folders of private keys are not among them.
#[rustfmt::skip]
const NETWORK_FILES: &[&str] = &[
    "/etc/resolv.conf", "/etc/hosts", "/etc/host.conf", "/etc/nsswitch.conf", "/etc/gai.conf", "/etc/services",
    "/etc/protocols", "/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/ssl/ca-bundle.pem", "/etc/ca-certificates",
    "/etc/pki/ca-trust", "/etc/pki/tls/certs", "/var/lib/ca-certificates",
];

/// Calls too new for `libc` to name everywhere. Their numbers are the same on every architecture.
const FCHMODAT2: i64 = 452;
const SETXATTRAT: i64 = 463;
const REMOVEXATTRAT: i64 = 466;
const FILE_SETATTR: i64 = 469;
const FS_IOC_FSSETXATTR: u64 = 0x401c_5820;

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

/// What this kernel's Landlock can do.
#[derive(Clone, Copy)]
struct Kernel {
    limits_files: bool,
    limits_truncation: bool,
    limits_signals: bool,
}

static KERNEL: LazyLock<Kernel> = LazyLock::new(|| {
    let strict = || Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    let works = |ruleset: Result<Ruleset, RulesetError>| ruleset.and_then(Ruleset::create).is_ok();
    Kernel {
        limits_files: works(strict().handle_access(AccessFs::from_all(ABI::V1))),
        limits_truncation: works(strict().handle_access(AccessFs::Truncate)),
        limits_signals: works(strict().scope(Scope::Signal)),
    }
});

pub(super) fn check_support() -> Result<()> {
    if !KERNEL.limits_files {
        bail!(Denied, "this kernel has no Landlock, or it is switched off");
    }
    if TargetArch::try_from(std::env::consts::ARCH).is_err() {
        bail!(Denied, "there is no seccomp filter for `{}`", std::env::consts::ARCH);
    }
    Ok(())
}

pub(super) struct Rules {
    files: Option<RulesetCreated>,
    calls: [BpfProgram; 2],
}

impl Rules {
    pub fn new(launch: &Launch, program: &Path, scratch: &Path) -> io::Result<Self> {
        let files = file_rules(launch, program, scratch).map_err(io::Error::other)?;
        let refused = refused_calls(launch.policy.network, *KERNEL).map_err(io::Error::other)?;
        Ok(Self { files: Some(files), calls: [refused, ignored_calls().map_err(io::Error::other)?] })
    }

    /// Confines this process, or fails. It runs after a fork, so it must not allocate.
    pub fn enforce(&mut self) -> io::Result<()> {
        let unenforced = || io::Error::from_raw_os_error(libc::ENOTSUP);
        let mut files = self.files.take().ok_or_else(unenforced)?;
        if let Ok(own) = rustix::fs::open(c"/proc/self", OFlags::PATH | OFlags::CLOEXEC, Mode::empty()) {
            files = files.add_rule(PathBeneath::new(own, AccessFs::from_read(LANDLOCK))).map_err(|_| unenforced())?;
        }
        let status = files.restrict_self().map_err(|_| unenforced())?;
        let is_whole = status.ruleset == RulesetStatus::FullyEnforced;
        let is_all_there_is = status.ruleset == RulesetStatus::PartiallyEnforced && !KERNEL.limits_signals;
        if !(status.no_new_privs && (is_whole || is_all_there_is)) {
            return Err(unenforced());
        }
        // Root keeps only the power to open other users' files, which Landlock still judges.
        let kept = capabilities(None)?.permitted & CapabilitySet::DAC_OVERRIDE;
        set_capabilities(
            None,
            CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() },
        )?;
        self.calls.iter().try_for_each(|filter| seccompiler::apply_filter(filter).map_err(|_| unenforced()))
    }
}

/// A path that does not exist gets no rule.
fn file_rules(launch: &Launch, program: &Path, scratch: &Path) -> Result<RulesetCreated, RulesetError> {
    let policy = &launch.policy;
    let mut readable = vec![launch.folder.clone(), program.into()];
    readable.extend(launch.libraries.iter().map(|(_, folder)| folder).chain(&launch.venv).chain(&policy.read).cloned());
    readable.extend(SYSTEM_PREFIXES.iter().flat_map(|prefix| SYSTEM_FOLDERS.map(|it| Path::new(prefix).join(it))));
    readable.extend(SYSTEM_FILES.iter().chain(NETWORK_FILES.iter().filter(|_| policy.network)).map(PathBuf::from));
    // A file of the skill is no interpreter, wherever it leads.
    let outside = Some(program.to_owned()).filter(|program| !program.starts_with(&launch.folder));
    let interpreters = outside.into_iter().chain(launch.venv.as_ref().map(|venv| venv.join("bin/python")));
    for interpreter in interpreters.filter_map(|path| fs_err::canonicalize(path).ok()) {
        if let Some(prefix) = interpreter.parent().filter(|folder| folder.ends_with("bin")).and_then(Path::parent) {
            readable.extend(INTERPRETER_FOLDERS.map(|folder| prefix.join(folder)));
        }
        readable.push(interpreter);
    }
    let writable = policy.write.iter().map(PathBuf::as_path).chain([scratch, Path::new("/dev/null")]);
    let devices = AccessFs::MakeChar | AccessFs::MakeBlock | AccessFs::IoctlDev;
    Ruleset::default()
        .handle_access(AccessFs::from_all(LANDLOCK))?
        .scope(Scope::from_all(LANDLOCK))?
        .create()?
        .add_rules(path_beneath_rules(readable, AccessFs::from_read(LANDLOCK)))?
        .add_rules(path_beneath_rules(writable, AccessFs::from_all(LANDLOCK) & !devices))
}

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

fn refused_calls(network: bool, kernel: Kernel) -> Result<BpfProgram, BackendError> {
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
    calls.insert(libc::SYS_ioctl, requests.into_iter().map(|it| when([(1, Eq, it)])).collect::<Result<_, _>>()?);
    if !kernel.limits_signals {
        calls.extend(SIGNALLING_CALLS.map(|call| (call, vec![])));
    }
    if !kernel.limits_truncation {
        let truncating = libc::O_TRUNC as u64;
        let while_reading = |place| when([(place, MaskedEq(truncating | libc::O_ACCMODE as u64), truncating)]);
        calls.extend([(libc::SYS_truncate, vec![]), (libc::SYS_openat2, vec![])]);
        calls.insert(libc::SYS_openat, vec![while_reading(2)?]);
        #[cfg(target_arch = "x86_64")]
        calls.insert(libc::SYS_open, vec![while_reading(1)?]);
    }

    // The x32 interface offers each call again under a number with this bit, and seccompiler does not look at it.
    const X32: u32 = 0x4000_0000;
    let step = |code: u32, k, jf| sock_filter { code: code as u16, jt: 0, jf, k };
    let mut program = vec![
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K, X32, 1),
        step(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32, 0),
    ];
    program.extend(compile(calls, libc::EPERM)?);
    Ok(program)
}

/// These would work on a file that is open only for reading. Programs that copy files give up when they fail, so they
/// report success and do nothing.
fn ignored_calls() -> Result<BpfProgram, BackendError> {
    let calls = [(libc::SYS_fchmod, vec![]), (libc::SYS_fchown, vec![]), (libc::SYS_utimensat, vec![when_path(Eq)?])];
    compile(calls.into(), 0)
}
