//! Python packages: what skills ask for, and the `[[python]]` tables that pin it.
//!
//! - A skill needs its own packages and those of every skill that it can import. `instructions` need none.
//! - A table holds the pins of one set of needs, and names the skills that run with them. It applies to a skill only
//!   while the skill's needs are the ones in `asked`.
//! - Requirements and pins name packages of an index: never an option, a path, a URL or a variable.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Lock, closure};
use crate::skill::Manifest;
use crate::{Digest, Kind, Name, Result, bail, error};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PythonNeeds {
    /// The versions of Python that will do, such as `>=3.9`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// Requirements, such as `pypdf>=7`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub packages: Vec<String>,
}

impl PythonNeeds {
    pub fn of(manifest: &Manifest) -> Self {
        match manifest.kind {
            Kind::Instructions => Self::default(),
            _ => Self { version: manifest.python.clone(), packages: manifest.packages.clone() },
        }
    }

    pub fn is_empty(&self) -> bool {
        self.version.is_none() && self.packages.is_empty()
    }

    /// All of them at once, whatever their order.
    pub fn joined<'a>(all: impl IntoIterator<Item = &'a Self>) -> Self {
        let (mut clauses, mut packages) = (BTreeSet::new(), BTreeSet::new());
        for needs in all {
            clauses.extend(needs.version.iter().flat_map(|version| version.split(',')));
            packages.extend(needs.packages.iter().cloned());
        }
        let version = (!clauses.is_empty()).then(|| Vec::from_iter(clauses).join(","));
        Self { version, packages: packages.into_iter().collect() }
    }

    /// Refuses whatever an installer could take for more than a package of its index.
    pub fn check(&self) -> Result<()> {
        self.packages.iter().try_for_each(|package| Self::check_package(package))
    }

    pub(crate) fn check_package(text: &str) -> Result<()> {
        if is_plain_requirement(text) {
            return Ok(());
        }
        Err(error!(Invalid, "`{}` does not name a package of an index", text.escape_debug())
            .hint("the skill must ask for `NAME[EXTRAS] VERSIONS ; MARKER`, with no URL, path or option"))
    }
}

fn is_plain_requirement(text: &str) -> bool {
    const ARCHIVES: [&str; 7] = [".whl", ".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz"];
    let name = text.split(|it: char| !it.is_ascii_alphanumeric() && !"._-".contains(it)).next().unwrap_or_default();
    name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && !ARCHIVES.iter().any(|ending| name.to_ascii_lowercase().ends_with(ending))
        && text.chars().all(|it| it.is_ascii_alphanumeric() || " ._-[](),;<>=!~*+'\"".contains(it))
        && !text.contains(" -")
        && !text.contains("--")
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Pin {
    /// `NAME==VERSION`, and after a `;` the platforms that need it, unless all do.
    pub pin: String,
    /// Of the files that may be installed.
    pub hashes: Vec<Digest>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Pins {
    #[serde(deserialize_with = "names_with_canaries")]
    pub skills: Vec<Name>,
    /// The oldest Python that the pins were resolved for.
    pub lowest: String,
    pub asked: PythonNeeds,
    #[serde(default, rename = "package", skip_serializing_if = "Vec::is_empty")]
    pub packages: Vec<Pin>,
}

fn names_with_canaries<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Vec<Name>, D::Error> {
    #[derive(Deserialize)]
    struct Any(#[serde(deserialize_with = "Name::deserialize_with_canary")] Name);
    Ok(Vec::<Any>::deserialize(deserializer)?.into_iter().map(|Any(name)| name).collect())
}

impl Pins {
    pub fn check(&self) -> Result<()> {
        if !self.lowest.split('.').all(|number| number.parse::<u32>().is_ok()) {
            bail!(Invalid, "`{}` is not a version of Python", self.lowest.escape_debug());
        }
        for Pin { pin, hashes } in &self.packages {
            let is_exact = pin.split(';').next().is_some_and(|it| it.contains("==") && !it.contains('*'));
            if !is_exact || !is_plain_requirement(pin) || hashes.is_empty() {
                bail!(Invalid, "`{}` is not one version of a Python package with its hashes", pin.escape_debug());
            }
        }
        Ok(())
    }

    /// The versions of Python that both the skills and the pins allow.
    pub fn python(&self) -> String {
        let stated = self.asked.version.iter().map(|version| format!("{version},")).collect::<String>();
        format!("{stated}>={}", self.lowest)
    }

    /// As a `requirements.txt`.
    pub fn to_requirements(&self) -> String {
        let line = |Pin { pin, hashes }: &Pin| {
            hashes.iter().fold(pin.clone(), |line, hash| line + " --hash=sha256:" + &hash.hex()) + "\n"
        };
        self.packages.iter().map(line).collect()
    }

    /// Equal for tables that install the same packages.
    pub fn digest(&self) -> Digest {
        Digest::of(self.to_requirements())
    }
}

/// A skill that needs packages.
#[derive(Clone, Debug)]
pub struct PythonUser {
    pub name: Name,
    pub needs: PythonNeeds,
    /// Itself, and the skills that it can import.
    pub imports: BTreeSet<Name>,
}

impl Lock {
    /// The installed skills that need packages.
    pub fn python_users(&self) -> Vec<PythonUser> {
        if self.has_python_packages() { users_in(&self.installed()) } else { Vec::new() }
    }

    /// Those, and the ones that promotion takes.
    pub fn all_python_users(&self) -> Vec<PythonUser> {
        let mut users = self.python_users();
        if !self.onward.is_empty() && self.has_python_packages() {
            let is_new = |new: &PythonUser| !users.iter().any(|it| (&it.name, &it.needs) == (&new.name, &new.needs));
            let onward: Vec<_> = users_in(&self.travelling()).into_iter().filter(is_new).collect();
            users.extend(onward);
        }
        users
    }

    fn has_python_packages(&self) -> bool {
        self.skills.iter().chain(&self.onward).any(|skill| !skill.python.packages.is_empty())
    }

    pub fn pins_of(&self, user: &PythonUser) -> Option<&Pins> {
        self.python.iter().find(|pins| pins.asked == user.needs && pins.skills.contains(&user.name))
    }

    /// Its own pins, else those of another skill with the same needs, such as the canary that it was.
    pub fn pins_fit_for(&self, user: &PythonUser) -> Option<&Pins> {
        self.pins_of(user).or_else(|| self.python.iter().find(|pins| pins.asked == user.needs))
    }

    /// Replaces all pins by those that `choose` gives for each skill that needs packages.
    pub fn set_pins(&mut self, mut choose: impl FnMut(&PythonUser) -> Option<Pins>) {
        let mut tables = BTreeMap::<Pins, BTreeSet<Name>>::new();
        for user in self.all_python_users() {
            if let Some(pins) = choose(&user) {
                tables.entry(Pins { skills: Vec::new(), ..pins }).or_default().insert(user.name);
            }
        }
        let named = |(pins, skills): (Pins, BTreeSet<Name>)| Pins { skills: skills.into_iter().collect(), ..pins };
        self.python = tables.into_iter().map(named).collect();
        self.python.sort();
    }

    /// The pinned packages of each installed skill.
    pub(super) fn pinned_packages(&self) -> BTreeMap<Name, &[Pin]> {
        let pinned = |user: PythonUser| self.pins_of(&user).map(|pins| (user.name, &pins.packages[..]));
        self.python_users().into_iter().filter_map(pinned).collect()
    }
}

fn users_in(skills: &super::SkillSet) -> Vec<PythonUser> {
    let user = |name: &Name| {
        let imports = closure(skills, [name]);
        let needs = PythonNeeds::joined(imports.iter().filter_map(|it| skills.get(it)).map(|it| &it.python));
        let imports = imports.into_iter().cloned().collect();
        (!needs.packages.is_empty()).then(|| PythonUser { name: name.clone(), needs, imports })
    };
    skills.values().filter(|skill| skill.kind != Kind::Instructions).filter_map(|skill| user(&skill.name)).collect()
}

#[cfg(test)]
mod tests {
    use super::is_plain_requirement;

    #[test]
    fn a_requirement_names_a_package_and_nothing_else() {
        for plain in ["a", "pypdf[crypto] >=7.4,<8", "zope.interface (==5.*)", "a-b==1!2+c ; os_name != 'nt'"] {
            assert!(is_plain_requirement(plain), "{plain}");
        }
        let others =
            ["", "-e a", "./a", "a/b", "a @ b", "a.WHL", "a.tar.gz[b]", "a --pre", "a\n-r b", "a==${B}", "a \\", "a:b"];
        for other in others {
            assert!(!is_plain_requirement(other), "{other}");
        }
    }
}
