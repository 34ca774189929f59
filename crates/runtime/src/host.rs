//! The machine that skills run on, as its variables describe it.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

const PROXIES: [&str; 6] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy"];
const UNPROXIED: [&str; 2] = ["NO_PROXY", "no_proxy"];
/// Each names a file of certificate authorities. Requests (and so pip), curl and Node read only their own, so the
/// first stands in for those that are unset.
const AUTHORITY_FILES: [&str; 4] = ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"];
const AUTHORITY_FOLDERS: &str = "SSL_CERT_DIR";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Host {
    /// The program's variables. A skill sees its granted secrets, and with the network how to use that.
    pub variables: BTreeMap<String, String>,
    /// A folder in which to remember slow findings, such as where the interpreters are. It may be unwritable.
    pub memo: Option<PathBuf>,
}

impl Host {
    fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    /// The programs called `name`. Relative folders of the PATH are passed over: they lead into the project.
    pub fn programs(&self, name: String) -> impl Iterator<Item = PathBuf> {
        let folders = self.variables.get("PATH").into_iter().flat_map(std::env::split_paths);
        let is_program =
            |path: &PathBuf| path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
        folders.filter(|folder| folder.is_absolute()).map(move |folder| folder.join(&name)).filter(is_program)
    }

    /// The path that a variable holds, made good in any working folder.
    pub fn path_in(&self, name: &str) -> Option<PathBuf> {
        std::path::absolute(self.variable(name)?).ok()
    }

    /// What tells another program of this host's proxies and certificate authorities.
    pub fn network_variables(&self) -> Vec<(&'static str, String)> {
        let as_set = PROXIES.into_iter().chain(UNPROXIED).filter_map(|name| Some((name, self.variable(name)?.into())));
        let node = self.proxies().next().map(|_| ("NODE_USE_ENV_PROXY", "1".into()));
        let files = self.authority_files().map(|(name, path)| (name, path.display().to_string()));
        let folders = Vec::from_iter(self.authority_folders().map(|it| it.display().to_string()));
        let folders = (!folders.is_empty()).then(|| (AUTHORITY_FOLDERS, folders.join(":")));
        as_set.chain(node).chain(files).chain(folders).collect()
    }

    /// [`Self::network_variables`] for a skill with these `secrets`. A proxy's user and password are often a person's
    /// own, so they come only as a secret, which then stands for its name in either letter case.
    pub(crate) fn network_variables_for_skill(&self, secrets: &[(String, String)]) -> Vec<(&'static str, String)> {
        let mut variables = self.network_variables();
        for (name, value) in variables.iter_mut().filter(|(name, _)| PROXIES.contains(name)) {
            if let Some((_, granted)) = secrets.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)) {
                value.clone_from(granted);
            } else if let Some(at) = value.rfind('@') {
                value.replace_range(value[..at].find("://").map_or(0, |scheme| scheme + 3)..=at, "");
            }
        }
        variables
    }

    pub(crate) fn proxies(&self) -> impl Iterator<Item = &str> {
        PROXIES.into_iter().filter_map(|name| self.variable(name))
    }

    pub(crate) fn authority_files(&self) -> impl Iterator<Item = (&'static str, PathBuf)> {
        let file = |name| Some((name, self.path_in(name).or_else(|| self.path_in(AUTHORITY_FILES[0]))?));
        AUTHORITY_FILES.into_iter().filter_map(file)
    }

    pub(crate) fn authority_folders(&self) -> impl Iterator<Item = PathBuf> {
        let folders = self.variable(AUTHORITY_FOLDERS).into_iter().flat_map(|folders| folders.split(':'));
        folders.filter_map(|folder| std::path::absolute(Path::new(folder)).ok())
    }
}
