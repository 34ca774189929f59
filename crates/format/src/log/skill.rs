//! `index/<shard>/<name>.log`: one skill's history.

use std::collections::BTreeSet;

use jiff::Timestamp;
use semver::{BuildMetadata, Version};

use super::line::{Chain, Line, lines};
use super::registry::{is_before, locate};
use super::{
    Check, Deprecation, Entry, Head, RegistryLog, Release, Role, Signatures, SkillAction, Void, Yank, skill_log_path,
};
use crate::{Digest, Name, PublicKey, Range, Result, SecretKey, bail, error};

/// A release that is in effect.
#[derive(Clone, Debug)]
pub struct Published {
    pub release: Release,
    /// The hash of its line, which locks record.
    pub entry: Digest,
    /// Counted from 1.
    pub line: usize,
    pub signer: PublicKey,
    pub time: Timestamp,
    pub yanked: Option<Yank>,
}

/// A skill's state under one [`RegistryLog`]. When that log grows, read this one again from its start.
#[derive(Clone, Debug)]
pub struct SkillLog {
    name: Name,
    chain: Chain,
    /// Who signed each line, and when they say they did.
    stamps: Vec<(PublicKey, Timestamp)>,
    /// Lowest version first.
    releases: Vec<Published>,
    /// The versions of void releases, without build metadata.
    burnt: BTreeSet<Version>,
    owners: Vec<PublicKey>,
    deprecations: Vec<Deprecation>,
    void: Vec<Void>,
}

fn without_build(version: &Version) -> Version {
    Version { build: BuildMetadata::EMPTY, ..version.clone() }
}

impl SkillLog {
    /// The log of a skill that nobody has published.
    pub fn empty(name: Name, registry: &RegistryLog) -> Self {
        Self {
            chain: Chain { registry: Some(registry.id()), skill: Some(name.clone()), hashes: Vec::new() },
            name,
            stamps: Vec::new(),
            releases: Vec::new(),
            burnt: BTreeSet::new(),
            owners: Vec::new(),
            deprecations: Vec::new(),
            void: Vec::new(),
        }
    }

    /// A whole log. It must pass through every head that a revocation records for it.
    pub fn read(name: Name, text: &[u8], registry: &RegistryLog, check: Check) -> Result<Self> {
        let log = Self::empty(name, registry).extend(text, registry, check)?;
        log.check_revocation_heads(registry)?;
        Ok(log)
    }

    /// This log with the lines of `text` added. After the last part, call [`Self::check_revocation_heads`].
    pub fn extend(self, text: &[u8], registry: &RegistryLog, check: Check) -> Result<Self> {
        self.extend_with(text, registry, check, &Signatures::one_by_one())
    }

    /// As [`Self::extend`], with the signatures left to `signatures`.
    pub fn extend_with(
        mut self,
        text: &[u8],
        registry: &RegistryLog,
        check: Check,
        signatures: &Signatures,
    ) -> Result<Self> {
        let name = self.name.clone();
        let place = |error, line| locate(error, check, &skill_log_path(&name), line);
        let mut parsed = lines(text).map_err(|error| error.at(skill_log_path(&name)))?.map(Line::parse).peekable();
        while let Some(line) = parsed.next() {
            let number = self.chain.hashes.len() + 1;
            let next_key = parsed.peek().and_then(|next| next.as_ref().ok()).map(|next| next.entry.key);
            line.and_then(|line| self.push(line, next_key, registry, check, signatures))
                .map_err(|error| place(error, number))?;
        }
        Ok(self)
    }

    pub fn check_revocation_heads(&self, registry: &RegistryLog) -> Result<()> {
        let mut heads = registry.members().filter_map(|member| member.revoked.as_ref()?.skills.get(&self.name));
        if heads.all(|&head| self.contains(head)) {
            return Ok(());
        }
        Err(error!(Untrusted, "the log lacks a line that a revocation vouches for").at(skill_log_path(&self.name)))
    }

    /// The next line, whether or not the rules would take it.
    pub fn sign(&self, action: SkillAction, key: &SecretKey, time: Timestamp) -> String {
        self.chain.sign(action, key, time)
    }

    /// Signs `action` as the next line, and returns the longer log and that line.
    pub fn append(
        mut self,
        action: SkillAction,
        key: &SecretKey,
        time: Timestamp,
        registry: &RegistryLog,
    ) -> Result<(Self, String)> {
        let line = self.sign(action, key, time);
        self.add_own(&line, registry)?;
        Ok((self, line))
    }

    /// Adds `line`, fresh from [`Self::sign`], so its signature is not checked. A refusal changes nothing.
    pub fn add_own(&mut self, line: &str, registry: &RegistryLog) -> Result<()> {
        self.admit_own(line, registry).map(|line| self.apply(line))
    }

    /// Whether [`Self::add_own`] would take `line`.
    pub fn check_own(&self, line: &str, registry: &RegistryLog) -> Result<()> {
        self.admit_own(line, registry).map(drop)
    }

    fn admit_own<'a>(&self, line: &'a str, registry: &RegistryLog) -> Result<Line<'a, SkillAction>> {
        let admitted = Line::parse(line.trim_end_matches('\n')).and_then(|line| {
            self.chain.check_link(&line.entry)?;
            registry.verifier(&line.entry.key, Check::New)?;
            self.judge(&line.entry, registry).map(|()| line)
        });
        admitted.map_err(|error| locate(error, Check::New, &skill_log_path(&self.name), self.chain.hashes.len() + 1))
    }

    fn push(
        &mut self,
        line: Line<'_, SkillAction>,
        next_key: Option<PublicKey>,
        registry: &RegistryLog,
        check: Check,
        signatures: &Signatures,
    ) -> Result<()> {
        self.chain.check_link(&line.entry)?;
        let (key, number) = (line.entry.key, self.chain.hashes.len() + 1);
        let verifier = registry.verifier(&key, check)?;
        let standing_lines = self.standing_lines(&key, registry);
        let vouched_for = match check {
            Check::Cached => true,
            Check::Runs => next_key == Some(key) && standing_lines != number,
            Check::All | Check::New => false,
        };
        if !vouched_for {
            line.verify(verifier, signatures)?;
        }
        match self.judge(&line.entry, registry) {
            Ok(()) => self.apply(line),
            Err(reason) if check == Check::New => return Err(reason),
            Err(reason) => {
                if let SkillAction::Release(release) = &line.entry.action {
                    self.burnt.insert(without_build(&release.version));
                }
                self.void.push(Void { line: number, reason });
                self.stamps.push((key, line.entry.time));
                self.chain.hashes.push(line.hash);
            }
        }
        Ok(())
    }

    /// Up to which line the entries of `key` stand.
    fn standing_lines(&self, key: &PublicKey, registry: &RegistryLog) -> usize {
        match registry.member(key).and_then(|member| member.revoked.as_ref()) {
            Some(revocation) => revocation.skills.get(&self.name).map_or(0, |head| head.lines),
            None => usize::MAX,
        }
    }

    /// Whether the rules let `entry`, the next line, take effect.
    fn judge(&self, entry: &Entry<SkillAction>, registry: &RegistryLog) -> Result<()> {
        if self.chain.hashes.len() >= self.standing_lines(&entry.key, registry) {
            bail!(Denied, "the key of `{}` is revoked", registry.name_of(&entry.key));
        }
        let name = &self.name;
        // A key that no entry ever added does not get this far, so the entry that added this one is void.
        let member = registry.member(&entry.key);
        let member =
            member.ok_or_else(|| error!(Denied, "the key is not a member: the entry that added it is void"))?;
        let is_admin = member.role == Role::Admin;
        if member.role == Role::Reader {
            bail!(Denied, "`{}` is a reader, and cannot write to this registry", member.name);
        }
        if self.releases.is_empty() && !matches!(entry.action, SkillAction::Release(_)) {
            bail!(NotFound, "no skill is named `{name}`");
        }
        if !self.releases.is_empty() && !is_admin && !self.owners.contains(&entry.key) {
            let owner = |key| match registry.member(key) {
                Some(owner) if owner.revoked.is_some() => format!("a revoked key of `{}`", owner.name),
                _ => format!("`{}`", registry.name_of(key)),
            };
            let owners: Vec<_> = self.owners.iter().map(owner).collect();
            return Err(error!(Denied, "`{name}` is owned by {}, not by `{}`", owners.join(", "), member.name)
                .hint("ask an owner or an admin to make you an owner, or publish under another name with `--name`"));
        }
        match &entry.action {
            SkillAction::Release(release) if self.is_taken(&release.version) => {
                bail!(Invalid, "`{name}@{}` is taken: a published version never changes", release.version)
            }
            SkillAction::Yank { yank, .. } if yank.purged && !is_admin => {
                bail!(Denied, "only an admin can purge a release")
            }
            SkillAction::Yank { version, .. } | SkillAction::Unyank { version } => {
                let published =
                    self.release(version).ok_or_else(|| error!(NotFound, "`{name}` has no version {version}"))?;
                if published.yanked.as_ref().is_some_and(|yank| yank.purged) {
                    bail!(Invalid, "`{name}@{version}` is purged, which is final");
                }
            }
            SkillAction::Owners { keys } => {
                if keys.is_empty() {
                    bail!(Invalid, "`{name}` must keep at least one owner");
                }
                if let Some(stranger) = keys.iter().find(|key| registry.member(key).is_none()) {
                    bail!(Invalid, "`{stranger}` is no member's key");
                }
                if BTreeSet::from_iter(keys).len() < keys.len() {
                    bail!(Invalid, "an owner of `{name}` is listed twice");
                }
            }
            SkillAction::Release(release) => release.check_limits()?,
            SkillAction::Deprecate(_) | SkillAction::Undeprecate { .. } => {}
        }
        Ok(())
    }

    /// Adds a line that [`Self::judge`] has passed.
    fn apply(&mut self, Line { entry, hash, .. }: Line<'_, SkillAction>) {
        self.stamps.push((entry.key, entry.time));
        self.chain.hashes.push(hash);
        match entry.action {
            SkillAction::Release(release) => {
                if self.releases.is_empty() {
                    self.owners = vec![entry.key];
                    self.name = entry.skill.unwrap_or_else(|| self.name.clone());
                }
                let (Ok(place) | Err(place)) = self.position(&release.version);
                let (line, signer, time) = (self.chain.hashes.len(), entry.key, entry.time);
                self.releases.insert(place, Published { release, entry: hash, line, signer, time, yanked: None });
            }
            SkillAction::Yank { version, yank } => self.set_yank(&version, Some(yank)),
            SkillAction::Unyank { version } => self.set_yank(&version, None),
            SkillAction::Deprecate(flag) => {
                self.deprecations.retain(|earlier| earlier.range != flag.range);
                self.deprecations.push(flag);
            }
            SkillAction::Undeprecate { range } => {
                self.deprecations.retain(|flag| range.is_some() && flag.range != range)
            }
            SkillAction::Owners { keys } => self.owners = keys,
        }
    }

    fn position(&self, version: &Version) -> Result<usize, usize> {
        self.releases.binary_search_by(|published| published.release.version.cmp_precedence(version))
    }

    fn set_yank(&mut self, version: &Version, yank: Option<Yank>) {
        if let Ok(index) = self.position(version) {
            self.releases[index].yanked = yank;
        }
    }

    /// As its first publisher spelt it.
    pub fn name(&self) -> &Name {
        &self.name
    }

    pub fn head(&self) -> Option<Head> {
        self.chain.head()
    }

    /// The last line of `key` that comes before any line from `time` on.
    pub fn last_signed_by(&self, key: &PublicKey, time: Option<Timestamp>) -> Option<Head> {
        let earlier = self.stamps.iter().take_while(|(_, signed)| is_before(*signed, time)).count();
        let index = self.stamps[..earlier].iter().rposition(|(signer, _)| signer == key)?;
        Some(Head { lines: index + 1, hash: self.chain.hashes[index] })
    }

    /// Whether this log passes through `head`.
    pub fn contains(&self, head: Head) -> bool {
        self.chain.contains(head)
    }

    /// Lowest version first, yanked ones included.
    pub fn releases(&self) -> &[Published] {
        &self.releases
    }

    /// The releases in `range` that are not yanked, lowest first.
    pub fn available<'a>(&'a self, range: &Range) -> impl DoubleEndedIterator<Item = &'a Published> {
        self.releases.iter().filter(|it| it.yanked.is_none() && range.matches(&it.release.version))
    }

    pub fn release(&self, version: &Version) -> Option<&Published> {
        self.position(version).ok().map(|index| &self.releases[index])
    }

    /// The release that stands for the skill: the highest, preferring one that is not yanked, then a stable one.
    pub fn latest(&self) -> Option<&Published> {
        let rank = |it: &&Published| (it.yanked.is_none(), it.release.version.pre.is_empty());
        self.releases.iter().rfind(|it| rank(it) == (true, true)).or_else(|| self.releases.iter().max_by_key(rank))
    }

    /// Whether `version` can no longer be published.
    pub fn is_taken(&self, version: &Version) -> bool {
        self.position(version).is_ok() || self.burnt.contains(&without_build(version))
    }

    pub fn owners(&self) -> &[PublicKey] {
        &self.owners
    }

    pub fn deprecations(&self) -> &[Deprecation] {
        &self.deprecations
    }

    /// The newest flag that covers `version`.
    pub fn deprecation(&self, version: &Version) -> Option<&Deprecation> {
        self.deprecations.iter().rev().find(|flag| flag.range.as_ref().is_none_or(|range| range.matches(version)))
    }

    /// Every skill that some release depends on.
    pub fn dependency_names(&self) -> BTreeSet<&Name> {
        self.releases.iter().flat_map(|published| published.release.dependencies.keys()).collect()
    }

    pub fn void(&self) -> &[Void] {
        &self.void
    }
}
