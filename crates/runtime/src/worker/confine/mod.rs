//! Confinement on Linux. Landlock decides which files a worker may open, and seccomp refuses the system calls that
//! would lead round it. Both are prepared in skillpkg, and enforced in the child before it runs the program.

mod calls;
mod files;

use std::io;
use std::path::Path;
use std::sync::LazyLock;

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetError, RulesetStatus, Scope,
};
use rustix::fs::{Mode, OFlags};
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};
use seccompiler::{BpfProgram, TargetArch};
use skillpkg_format::{Result, bail};

use self::files::LANDLOCK;
use super::Launch;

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
        let files = files::rules(launch, program, scratch).map_err(io::Error::other)?;
        let refused = calls::refused(launch.policy.network, *KERNEL).map_err(io::Error::other)?;
        Ok(Self { files: Some(files), calls: [refused, calls::ignored().map_err(io::Error::other)?] })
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
