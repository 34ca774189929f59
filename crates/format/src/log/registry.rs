//! `registry.log`: who may do what.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ed25519_dalek::VerifyingKey;
use jiff::Timestamp;

use super::line::{Chain, Line, lines};
use super::{Check, Entry, Head, REGISTRY_LOG, RegistryAction, Revocation, Role, Signatures, Void};
use crate::key::random_bytes;
use crate::{Digest, Error, Name, PublicKey, Result, SecretKey, bail, error};

#[derive(Clone, Debug)]
pub struct Member {
    pub name: Name,
    pub key: PublicKey,
    pub role: Role,
    pub added: Timestamp,
    pub revoked: Option<Arc<Revocation>>,
}

/// What the entries add up to.
#[derive(Clone, Debug, Default)]
struct Roster {
    members: BTreeMap<PublicKey, Member>,
    /// Each id, with the key whose token it stops; an admin stops anyone's.
    revoked_tokens: BTreeSet<(String, Option<PublicKey>)>,
    void: Vec<Void>,
}

/// For each key revoked as of an earlier line, how many lines stand before its entries turn void.
type Cuts = BTreeMap<PublicKey, usize>;

#[derive(Clone, Debug)]
pub struct RegistryLog {
    chain: Chain,
    entries: Vec<Entry<RegistryAction>>,
    /// Every key that an entry ever added, void or not: their signatures do not spoil a log.
    verifiers: BTreeMap<PublicKey, VerifyingKey>,
    roster: Roster,
}

impl RegistryLog {
    fn empty() -> Self {
        Self {
            chain: Chain { registry: None, skill: None, hashes: Vec::new() },
            entries: Vec::new(),
            verifiers: BTreeMap::new(),
            roster: Roster::default(),
        }
    }

    /// The first line of a new registry, whose first admin is `key`.
    pub fn first_line(admin: Name, packages: Option<String>, key: &SecretKey, time: Timestamp) -> String {
        let nonce = const_hex::encode(random_bytes::<16>());
        Self::empty().chain.sign(RegistryAction::Init { admin, nonce, packages }, key, time)
    }

    pub fn read(text: &[u8], check: Check) -> Result<Self> {
        let log = Self::empty().extend(text, check)?;
        if log.entries.is_empty() {
            return Err(error!(Untrusted, "the log is empty").at(REGISTRY_LOG));
        }
        Ok(log)
    }

    /// This log with the lines of `text` added. The log is short, so [`Check::Runs`] checks every signature.
    pub fn extend(mut self, text: &[u8], check: Check) -> Result<Self> {
        for line in lines(text).map_err(|error| error.at(REGISTRY_LOG))? {
            let number = self.entries.len() + 1;
            self.push(line, check).map_err(|error| locate(error, check, REGISTRY_LOG, number))?;
        }
        Ok(self)
    }

    /// Signs `action` as the next line, and returns the longer log and that line.
    pub fn append(self, action: RegistryAction, key: &SecretKey, time: Timestamp) -> Result<(Self, String)> {
        let line = self.chain.sign(action, key, time);
        Ok((self.extend(line.as_bytes(), Check::New)?, line))
    }

    fn push(&mut self, text: &str, check: Check) -> Result<()> {
        let line = Line::<RegistryAction>::parse(text)?;
        self.chain.check_link(&line.entry)?;
        match (&line.entry.action, self.entries.is_empty()) {
            (RegistryAction::Init { .. }, true) => {
                self.verifiers.insert(line.entry.key, line.entry.key.verifier()?);
                self.chain.registry = Some(line.hash);
            }
            (RegistryAction::Init { .. }, false) | (_, true) => {
                bail!(Untrusted, "the first line, and no other, must start the registry")
            }
            _ => {}
        }
        let verifier = self.verifier(&line.entry.key, check)?;
        if check != Check::Cached {
            line.verify(verifier, &Signatures::one_by_one())?;
        }
        if let RegistryAction::AddMember { key, .. } = &line.entry.action {
            self.verifiers.insert(*key, key.verifier()?);
        }
        if let Err(reason) = self.apply(&line.entry) {
            if check == Check::New {
                return Err(reason);
            }
            self.roster.void.push(Void { line: self.entries.len() + 1, reason });
        }
        self.chain.hashes.push(line.hash);
        self.entries.push(line.entry);
        Ok(())
    }

    fn apply(&mut self, entry: &Entry<RegistryAction>) -> Result<()> {
        let RegistryAction::Revoke(revocation) = &entry.action else {
            return self.roster.apply(entry);
        };
        self.roster.require_admin(&entry.key)?;
        if !self.chain.contains(revocation.registry) {
            bail!(Invalid, "the revocation names a head that is not in `{REGISTRY_LOG}`");
        }
        let signed_since = self.entries[revocation.registry.lines..].iter().any(|past| past.key == revocation.key);
        if !signed_since {
            return self.roster.apply(entry);
        }
        // The cut reaches back, so history is told again without what the key signed past it.
        let revoked = self.roster.members.values().filter_map(|member| member.revoked.as_deref());
        let mut cuts: Cuts = revoked.chain([revocation]).map(|cut| (cut.key, cut.registry.lines)).collect();
        loop {
            let mut retold = Roster::replay(&self.entries, &self.chain, &cuts);
            retold.apply(entry)?;
            // A revocation that has turned void cuts nothing.
            let before = cuts.len();
            cuts.retain(|key, _| retold.members.get(key).is_some_and(|member| member.revoked.is_some()));
            if cuts.len() == before {
                self.roster = retold;
                return Ok(());
            }
        }
    }

    pub(super) fn verifier(&self, key: &PublicKey, check: Check) -> Result<&VerifyingKey> {
        self.verifiers.get(key).ok_or_else(|| match check {
            Check::New => not_a_member(),
            _ => error!(Untrusted, "the entry is signed by `{key}`, which is no member's key"),
        })
    }

    pub fn id(&self) -> Digest {
        self.chain.hashes[0]
    }

    pub fn head(&self) -> Head {
        self.chain.head().expect("a registry has a first line")
    }

    /// The head before the first line from `time` on, or the last head. The first line always stands.
    pub fn head_before(&self, time: Option<Timestamp>) -> Head {
        let lines = self.entries.iter().take_while(|entry| is_before(entry.time, time)).count().max(1);
        Head { lines, hash: self.chain.hashes[lines - 1] }
    }

    /// Whether this log passes through `head`.
    pub fn contains(&self, head: Head) -> bool {
        self.chain.contains(head)
    }

    /// The object store that holds the tarballs, if git does not.
    pub fn packages(&self) -> Option<&str> {
        match &self.entries[0].action {
            RegistryAction::Init { packages, .. } => packages.as_deref(),
            _ => None,
        }
    }

    /// The member with this key, revoked or not.
    pub fn member(&self, key: &PublicKey) -> Option<&Member> {
        self.roster.members.get(key)
    }

    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.roster.members.values()
    }

    /// The member's name, or the key itself if it is nobody's.
    pub fn name_of(&self, key: &PublicKey) -> String {
        self.member(key).map_or_else(|| key.to_string(), |member| member.name.to_string())
    }

    pub fn is_token_revoked(&self, id: &str, minted_by: &PublicKey) -> bool {
        [None, Some(*minted_by)].into_iter().any(|key| self.roster.revoked_tokens.contains(&(id.to_owned(), key)))
    }

    pub fn void(&self) -> &[Void] {
        &self.roster.void
    }

    /// What each void line says, with its number.
    pub fn void_actions(&self) -> impl Iterator<Item = (usize, &RegistryAction)> {
        self.void().iter().map(|void| (void.line, &self.entries[void.line - 1].action))
    }
}

impl Roster {
    fn replay(entries: &[Entry<RegistryAction>], chain: &Chain, cuts: &Cuts) -> Self {
        let mut roster = Self::default();
        for (index, entry) in entries.iter().enumerate() {
            let outcome = match (&entry.action, cuts.get(&entry.key)) {
                (RegistryAction::Revoke(revocation), _) if !chain.contains(revocation.registry) => {
                    Err(error!(Invalid, "the revocation names a head that is not in `{REGISTRY_LOG}`"))
                }
                // A resignation lies past its own cut.
                (RegistryAction::Revoke(own), Some(&standing))
                    if own.key == entry.key && own.registry.lines == standing =>
                {
                    roster.apply(entry)
                }
                (_, Some(&standing)) if index >= standing => Err(error!(Denied, "its key is revoked")),
                _ => roster.apply(entry),
            };
            roster.void.extend(outcome.err().map(|reason| Void { line: index + 1, reason }));
        }
        roster
    }

    fn active(&self) -> impl Iterator<Item = &Member> {
        self.members.values().filter(|member| member.revoked.is_none())
    }

    fn require_admin(&self, key: &PublicKey) -> Result<()> {
        match self.members.get(key) {
            None => Err(not_a_member()),
            Some(member) if member.revoked.is_some() => bail!(Denied, "the key of `{}` is revoked", member.name),
            Some(member) if member.role != Role::Admin => bail!(Denied, "`{}` is not an admin", member.name),
            Some(_) => Ok(()),
        }
    }

    fn add(&mut self, name: &Name, key: PublicKey, role: Role, added: Timestamp) -> Result<()> {
        if let Some(member) = self.members.get(&key) {
            return Err(error!(Invalid, "this key was already added, as `{}`", member.name)
                .hint("a key's role never changes and a revoked key never returns: add a new key"));
        }
        if self.active().any(|member| member.name == *name) {
            bail!(Invalid, "a member is already named `{name}`");
        }
        self.members.insert(key, Member { name: name.clone(), key, role, added, revoked: None });
        Ok(())
    }

    fn apply(&mut self, entry: &Entry<RegistryAction>) -> Result<()> {
        let as_admin = self.require_admin(&entry.key);
        match entry.action {
            RegistryAction::Init { .. } => {}
            RegistryAction::RevokeToken { .. } if self.active().any(|member| member.key == entry.key) => {}
            _ => as_admin.clone()?,
        }
        match &entry.action {
            RegistryAction::Init { admin, .. } => self.add(admin, entry.key, Role::Admin, entry.time),
            RegistryAction::AddMember { name, key, role } => self.add(name, *key, *role, entry.time),
            RegistryAction::RevokeToken { id } => {
                self.revoked_tokens.insert((id.clone(), as_admin.is_err().then_some(entry.key)));
                Ok(())
            }
            RegistryAction::Revoke(revocation) => {
                if !self.active().any(|member| member.role == Role::Admin && member.key != revocation.key) {
                    return Err(error!(Invalid, "the last admin cannot be revoked").hint("add another admin first"));
                }
                match self.members.get_mut(&revocation.key) {
                    Some(Member { revoked: revoked @ None, .. }) => *revoked = Some(Arc::new(revocation.clone())),
                    _ => bail!(Invalid, "`{}` is not the key of a current member", revocation.key),
                }
                Ok(())
            }
        }
    }
}

/// Entries keep whole seconds, so one from the very second of `limit` is not before it.
pub(super) fn is_before(time: Timestamp, limit: Option<Timestamp>) -> bool {
    limit.is_none_or(|limit| time.as_second() < limit.as_second())
}

/// Has no hint: the client, which knows its user's name, adds the line to send to an admin.
fn not_a_member() -> Error {
    error!(Denied, "your key is not a member of this registry")
}

/// Names the line of a fault, unless that line is only now being written.
pub(super) fn locate(error: Error, check: Check, path: &str, line: usize) -> Error {
    if check == Check::New { error } else { error.at(path).on_line(line) }
}
