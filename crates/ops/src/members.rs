//! Who may use a registry, and who owns each skill.

use jiff::Timestamp;
use serde::Serialize;
use skillpkg_format::log::{
    MAX_LINE_BYTES, Member, RegistryAction, RegistryLog, Revocation, Role, SkillAction, SkillLog,
};
use skillpkg_format::{ErrorKind, Name, Observer, PublicKey, Result, error};
use skillpkg_registry::client::{Client, Scope};

/// The current member of this name.
fn named<'a>(registry: &'a RegistryLog, name: &Name) -> Result<&'a Member> {
    let current = || registry.members().filter(|member| member.revoked.is_none());
    current().find(|member| member.name == *name).ok_or_else(|| {
        if registry.members().any(|member| member.name == *name) {
            return error!(NotFound, "`{name}` is revoked, which is final")
                .hint("stop a release of theirs with `skillpkg yank --security`, or add a new key of theirs");
        }
        error!(NotFound, "no current member is named `{name}`")
            .hint("`skillpkg member list` shows them")
            .suggest(name.as_str(), current().map(|it| &it.name))
    })
}

/// Every member, revoked ones too, in the order of joining.
pub fn members(client: &mut Client, observer: &dyn Observer) -> Result<Vec<Member>> {
    client.sync_with_registry(&[], Scope::Named, observer)?;
    let mut members: Vec<_> = client.registry().iter().flat_map(|registry| registry.members().cloned()).collect();
    members.sort_by(|a, b| (a.added, &a.name).cmp(&(b.added, &b.name)));
    Ok(members)
}

/// Returns false if that member is there already.
pub fn add_member(
    client: &mut Client,
    name: &Name,
    key: PublicKey,
    role: Role,
    observer: &dyn Observer,
) -> Result<bool> {
    client.write(&[], observer, |draft, _| {
        if draft.registry().member(&key).is_some_and(|it| it.revoked.is_none() && it.name == *name && it.role == role) {
            return Ok(false);
        }
        draft.append_to_registry(RegistryAction::AddMember { name: name.clone(), key, role }).map(|()| true)
    })
}

#[derive(Debug, Default, Serialize)]
pub struct Revoked {
    /// The member's releases that stand, as `NAME@VERSION`.
    pub kept: Vec<String>,
    /// The releases that turn void: theirs, and those of others whose right to publish came from them.
    pub voided: Vec<String>,
    /// What else loses its effect, such as "the yank of notes@1.0.0".
    pub undone: Vec<String>,
}

impl Revoked {
    fn compare_registries(&mut self, before: &RegistryLog, after: &RegistryLog) {
        let newly_void = after.void_actions().filter(|(line, _)| before.void().iter().all(|void| void.line != *line));
        self.undone.extend(newly_void.filter_map(|(_, action)| match action {
            RegistryAction::AddMember { name, .. } => Some(format!("the membership of {name}")),
            RegistryAction::Revoke(revocation) => {
                Some(format!("the revocation of {}", before.name_of(&revocation.key)))
            }
            RegistryAction::RevokeToken { id } => Some(format!("the revocation of the token {id}")),
            RegistryAction::Init { .. } => None,
        }));
    }

    fn compare_skills(&mut self, key: &PublicKey, before: &SkillLog, after: &SkillLog) {
        let name = before.name();
        for published in before.releases() {
            let release = format!("{name}@{}", published.release.version);
            let Some(standing) = after.release(&published.release.version) else {
                self.voided.push(release);
                continue;
            };
            if standing.yanked != published.yanked {
                let what = if published.yanked.is_some() { "the yank" } else { "the lifting of the yank" };
                self.undone.push(format!("{what} of {release}"));
            }
            self.kept.extend((published.signer == *key).then_some(release));
        }
        for (what, differs) in [
            ("deprecation", before.deprecations() != after.deprecations()),
            ("owners", before.owners() != after.owners()),
        ] {
            if differs && !after.releases().is_empty() {
                self.undone.push(format!("a change to the {what} of {name}"));
            }
        }
    }
}

/// Ends a member's authority. With `since`, what they signed from then on is void too.
pub fn revoke_member(
    client: &mut Client,
    name: &Name,
    since: Option<Timestamp>,
    dry_run: bool,
    observer: &dyn Observer,
) -> Result<Revoked> {
    let names = client.names(observer)?.ok_or_else(|| error!(Denied, "{} is read-only", client.location()))?;
    client.write(&[], observer, |draft, client| {
        let key = named(draft.registry(), name)?.key;
        // One spoilt log, perhaps by this very key, must not stand in the way.
        match client.sync(&names, Scope::Named, observer) {
            Err(fault) if fault.kind == ErrorKind::Untrusted => {
                for name in names.chunks(1) {
                    client.sync(name, Scope::Named, observer).unwrap_or_else(|fault| observer.warn(fault));
                }
            }
            outcome => outcome?,
        }
        let logs: Vec<_> = names.iter().filter_map(|name| client.log(name)).collect();
        let skills = logs.iter().filter_map(|log| Some((log.name().clone(), log.last_signed_by(&key, since)?)));
        let revocation = Revocation { key, registry: draft.registry().head_before(since), skills: skills.collect() };
        check_size(name, &revocation)?;
        let revocation = RegistryAction::Revoke(revocation);

        let (after, mut revoked) = (draft.registry_after(revocation.clone())?, Revoked::default());
        revoked.compare_registries(draft.registry(), &after);
        for log in logs {
            let retold = since.map(|_| client.log_under(log.name(), &after)).transpose()?;
            revoked.compare_skills(&key, log, retold.as_ref().unwrap_or(log));
        }
        if !dry_run {
            draft.append_to_registry(revocation)?;
        }
        Ok(revoked)
    })
}

/// A revocation is one line, which names every log in which the key's entries stand.
fn check_size(member: &Name, revocation: &Revocation) -> Result<()> {
    const REST_OF_THE_LINE: usize = 1024;
    let size = serde_json::to_vec(revocation).expect("a revocation is plain data").len() + REST_OF_THE_LINE;
    if size <= MAX_LINE_BYTES {
        return Ok(());
    }
    let signed = revocation.skills.len();
    let room = signed * MAX_LINE_BYTES / size;
    Err(error!(Invalid, "`{member}` has signed for {signed} skills, and a revocation has room for about {room}").hint(
        "add `--since` with a time by which it had signed for fewer; what it signed later turns void, \
         and must be published again under new versions",
    ))
}

/// `minted_by` is known if the token itself is at hand. Returns whether it is stopped whoever minted it.
pub fn revoke_token(
    client: &mut Client,
    id: &str,
    minted_by: Option<PublicKey>,
    observer: &dyn Observer,
) -> Result<bool> {
    client.write(&[], observer, |draft, _| {
        let is_admin = draft.registry().member(&draft.key()).is_some_and(|member| member.role == Role::Admin);
        if !is_admin && minted_by.is_some_and(|key| key != draft.key()) {
            return Err(error!(Denied, "this token is another's, and only its own member or an admin can revoke it"));
        }
        draft
            .append_to_registry(RegistryAction::RevokeToken { id: id.into() })
            .map(|()| is_admin || minted_by.is_some())
    })
}

/// Adds and removes owners of `skill`, and returns the names of its owners afterwards.
pub fn change_owners(
    client: &mut Client,
    skill: &Name,
    add: &[Name],
    remove: &[Name],
    observer: &dyn Observer,
) -> Result<Vec<String>> {
    let names = |keys: &[PublicKey], registry: &RegistryLog| keys.iter().map(|key| registry.name_of(key)).collect();
    if add.is_empty() && remove.is_empty() {
        client.sync(std::slice::from_ref(skill), Scope::Named, observer)?;
        let (log, registry) = client.skill(skill).zip(client.registry()).ok_or_else(|| client.unknown_skill(skill))?;
        return Ok(names(log.owners(), registry));
    }
    client.write(std::slice::from_ref(skill), observer, |draft, client| {
        let (log, registry) = (client.skill(skill).ok_or_else(|| client.unknown_skill(skill))?, draft.registry());
        let mut keys = log.owners().to_vec();
        for name in remove {
            let before = keys.len();
            keys.retain(|key| registry.member(key).is_none_or(|member| member.name != *name));
            if keys.len() == before {
                return Err(error!(NotFound, "`{name}` is not an owner of `{skill}`")
                    .hint(format!("`skillpkg owner list {skill}` shows them")));
            }
        }
        for name in add {
            let member = named(registry, name)?;
            if member.role == Role::Reader {
                return Err(error!(Invalid, "`{name}` is a reader, and could not publish `{skill}`")
                    .hint("add a new key of theirs as a publisher"));
            }
            // A member's new key takes the place of their revoked one.
            keys.retain(|key| *key == member.key || registry.member(key).is_none_or(|it| it.name != *name));
            keys.extend((!keys.contains(&member.key)).then_some(member.key));
        }
        let owners = names(&keys, registry);
        if keys != log.owners() {
            draft.append(skill, SkillAction::Owners { keys })?;
        }
        Ok(owners)
    })
}

#[cfg(test)]
mod tests {
    use skillpkg_format::log::{Check, Head};
    use skillpkg_format::{Digest, SecretKey};

    use super::*;

    #[test]
    fn a_revocation_that_outgrows_its_line_says_how_many_skills_fit() {
        let (key, name) = (SecretKey::from_seed([1; 32]), "ci".parse::<Name>().unwrap());
        let first_line = RegistryLog::first_line(name.clone(), None, &key, Timestamp::UNIX_EPOCH);
        let registry = RegistryLog::read(first_line.as_bytes(), Check::New).unwrap().head_before(None);
        let head = Head { lines: 1, hash: Digest::of("line") };
        let skills = (0..120_000).map(|index| (format!("s{index:063}").parse().unwrap(), head)).collect();
        let mut revocation = Revocation { key: key.public(), registry, skills };

        let message = check_size(&name, &revocation).unwrap_err().message.clone();
        let room = message.strip_prefix("`ci` has signed for 120000 skills, and a revocation has room for about ");
        let room: usize = room.unwrap().parse().unwrap();
        revocation.skills = revocation.skills.into_iter().take(room - 10).collect();
        check_size(&name, &revocation).unwrap();
    }
}
