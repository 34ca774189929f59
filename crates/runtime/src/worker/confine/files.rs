//! The Landlock rules: which files a worker may open.

use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetError, Scope,
    path_beneath_rules,
};

use crate::Host;
use crate::worker::Launch;

/// The rights that these rules were written for. An older kernel lacks some, and seccomp makes up for those.
pub const LANDLOCK: ABI = ABI::V6;

const SYSTEM_PREFIXES: [&str; 3] = ["/", "/usr", "/usr/local"];
/// Not the whole prefix: images often keep the project in `/usr/src`.
const SYSTEM_FOLDERS: [&str; 7] = ["bin", "sbin", "lib", "lib32", "lib64", "libexec", "share"];
/// What an interpreter needs of the prefix that it is installed in, which may be the user's home. Node stops if it
/// is refused its OpenSSL settings.
const INTERPRETER_FOLDERS: [&str; 5] = ["lib", "lib64", "ssl/cacert.pem", "ssl/openssl.cnf", "share/zoneinfo"];
#[rustfmt::skip]
const SYSTEM_FILES: &[&str] = &[
    "/nix/store", "/home/linuxbrew/.linuxbrew/Cellar", "/home/linuxbrew/.linuxbrew/etc/openssl@3/openssl.cnf",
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
    "/home/linuxbrew/.linuxbrew/etc/openssl@3/cert.pem",
];

/// A path that does not exist gets no rule.
pub fn rules(launch: &Launch, program: &Path, scratch: &Path) -> Result<RulesetCreated, RulesetError> {
    let policy = &launch.policy;
    let mut readable = vec![launch.folder.clone(), program.into()];
    readable.extend(launch.libraries.iter().map(|(_, folder)| folder).chain(&launch.venv).chain(&policy.read).cloned());
    readable.extend(SYSTEM_PREFIXES.iter().flat_map(|prefix| SYSTEM_FOLDERS.map(|it| Path::new(prefix).join(it))));
    readable.extend(SYSTEM_FILES.iter().map(PathBuf::from));
    if policy.network {
        readable.extend(NETWORK_FILES.iter().map(PathBuf::from).chain(authorities(&launch.host)));
    }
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

/// The certificates that the host's variables name. Keys often lie beside them, so of a folder this takes only the
/// files that OpenSSL looks up there: a hash, a dot and a number.
fn authorities(host: &Host) -> impl Iterator<Item = PathBuf> {
    let is_looked_up = |path: &PathBuf| {
        let name = path.file_name().and_then(|name| name.to_str()?.split_once('.'));
        name.is_some_and(|(hash, number)| {
            const_hex::decode_to_array::<_, 4>(hash).is_ok() && number.parse::<u8>().is_ok()
        })
    };
    let entries = host.authority_folders().flat_map(fs_err::read_dir).flatten().flatten();
    let files = host.authority_files().map(|(_, file)| file).chain(entries.map(|it| it.path()).filter(is_looked_up));
    files.filter(|path| path.is_file())
}
