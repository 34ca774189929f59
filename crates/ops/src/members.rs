//! Who may use a registry, and who owns each skill.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;
use skillpkg_format::log::{Member, RegistryAction, RegistryLog, Revocation, Role, SkillAction};
use skillpkg_format::{ErrorKind, Name, Observer, PublicKey, Result, error};
use skillpkg_registry::client::{Client, Scope};

/// The current member of this name.
fn named<'a>(registry: &'a RegistryLog, name: &Name) -> Result<&'a Member> {
    let current = || registry.members().filter(|member| member.revoked.is_none());
    current().find(|member| member.name == *name).ok_or_else(|| {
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
    /// Those that turn void.
    pub voided: Vec<String>,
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
        let (mut skills, mut revoked) = (BTreeMap::new(), Revoked::default());
        for log in names.iter().filter_map(|name| client.log(name)) {
            let head = log.last_signed_by(&key, since);
            for published in log.releases().iter().filter(|published| published.signer == key) {
                let list = if head.is_some_and(|head| published.line <= head.lines) {
                    &mut revoked.kept
                } else {
                    &mut revoked.voided
                };
                list.push(format!("{}@{}", log.name(), published.release.version));
            }
            skills.extend(head.map(|head| (log.name().clone(), head)));
        }
        let revocation =
            RegistryAction::Revoke(Revocation { key, registry: draft.registry().head_before(since), skills });
        if dry_run { draft.check_in_registry(revocation) } else { draft.append_to_registry(revocation) }
            .map(|()| revoked)
    })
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
            keys.extend((!keys.contains(&member.key)).then_some(member.key));
        }
        let owners = names(&keys, registry);
        if keys != log.owners() {
            draft.append(skill, SkillAction::Owners { keys })?;
        }
        Ok(owners)
    })
}
