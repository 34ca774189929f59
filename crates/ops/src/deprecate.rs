//! Flagging a skill as deprecated, and lifting the flag.

mod replacement;

use jiff::Timestamp;
use jiff::tz::Offset;
use serde::Serialize;
use skillpkg_format::log::{Deprecation, Published, SkillAction, SkillLog};
use skillpkg_format::{Error, ErrorKind, Kind, Name, Observer, Requirement, Result, SecretKey, error};
use skillpkg_registry::client::{Client, Scope};

pub use skillpkg_registry::directory::Dependent;

#[derive(Debug, Serialize)]
pub struct Deprecated {
    pub name: Name,
    pub deprecation: Deprecation,
    /// False if the same flag stood already, so that nothing was written.
    pub changed: bool,
    /// Whether a flagged version is a function. Only calls ramp.
    #[serde(skip)]
    pub has_calls: bool,
    /// The skills that depend on a flagged version; `None` if they could not be listed.
    pub dependents: Option<Vec<Dependent>>,
}

#[derive(Debug, Serialize)]
pub struct Undeprecated {
    pub name: Name,
    /// Empty if there was nothing to lift, so that nothing was written.
    pub lifted: Vec<Deprecation>,
    pub remaining: Vec<Deprecation>,
}

/// Signs `flag` into the log of `name`, in place of an earlier flag on the same range.
pub fn deprecate(
    client: &mut Client,
    name: &Name,
    mut flag: Deprecation,
    dry_run: bool,
    observer: &dyn Observer,
) -> Result<Deprecated> {
    let mut names = vec![name.clone()];
    names.extend(flag.replacement.iter().map(|it| it.name.clone()).filter(|other| other != name));
    client.sync(&names, Scope::Named, observer)?;
    let log = client.skill(name).ok_or_else(|| client.unknown_skill(name))?;
    let covered: Vec<_> = log.releases().iter().filter(|it| covers(&flag, it)).collect();
    if let Some(range) = flag.range.as_ref().filter(|_| covered.is_empty()) {
        return Err(error!(NotFound, "no version of `{name}` matches `{range}`")
            .hint(format!("`skillpkg info {name}` lists them")));
    }
    if covered.iter().all(|it| it.release.kind == Kind::Library) && flag.route.take().is_some() {
        observer.note(&format!("`{name}` is a library, and imports are not routed: warnings name the replacement"));
    }
    if let Some(sunset) = flag.sunset.filter(|sunset| *sunset < Offset::UTC.to_datetime(Timestamp::now()).date()) {
        observer.note(&format!("{sunset} has passed, so `audit` fails at once in every project that uses `{name}`"));
    }
    if !log.deprecations().contains(&flag) {
        replacement::check(client, &log, &flag, observer)?;
    }

    let uses_flagged = |user: &Dependent| covered.iter().any(|it| user.range.matches(&it.release.version));
    let users = dependents(client, name, observer).map(|users| users.into_iter().filter(uses_flagged).collect());
    let users = users.map_err(|fault| observer.warn(fault.context(format!("who uses `{name}` is not known")))).ok();

    let changed = sign(client, name, &names, dry_run, observer, |log, client| {
        if log.deprecations().contains(&flag) {
            return Ok((None, false));
        }
        // The replacement's owner may have flagged or yanked it meanwhile.
        flag.replacement.as_ref().map(|it| replacement::choose(client, log, &flag, it)).transpose()?;
        Ok((Some(SkillAction::Deprecate(flag.clone())), true))
    })?;
    let has_calls = covered.iter().any(|it| it.release.kind == Kind::Function);
    Ok(Deprecated { name: log.name().clone(), deprecation: flag, changed, has_calls, dependents: users })
}

/// Lifts the flag on the range of `skill`, or every flag if it has none.
pub fn undeprecate(
    client: &mut Client,
    skill: &Requirement,
    dry_run: bool,
    observer: &dyn Observer,
) -> Result<Undeprecated> {
    let is_meant = |flag: &Deprecation| skill.range.is_none() || flag.range == skill.range;
    sign(client, &skill.name, std::slice::from_ref(&skill.name), dry_run, observer, |log, _| {
        let (lifted, remaining): (Vec<_>, _) = log.deprecations().iter().cloned().partition(is_meant);
        let action = (!lifted.is_empty()).then(|| SkillAction::Undeprecate { range: skill.range.clone() });
        Ok((action, Undeprecated { name: log.name().clone(), lifted, remaining }))
    })
}

/// The skills whose latest release depends on `name` and is not yanked, by name. The answer is not verified.
pub fn dependents(client: &mut Client, name: &Name, observer: &dyn Observer) -> Result<Vec<Dependent>> {
    client.finder(observer)?.dependents(name)
}

fn covers(flag: &Deprecation, published: &Published) -> bool {
    flag.range.as_ref().is_none_or(|range| range.matches(&published.release.version))
}

/// Appends to the log of `name` what `decide` makes of the newest logs of `names`. A dry run only checks that it may.
fn sign<T>(
    client: &mut Client,
    name: &Name,
    names: &[Name],
    dry_run: bool,
    observer: &dyn Observer,
    decide: impl Fn(&SkillLog, &Client) -> Result<(Option<SkillAction>, T)>,
) -> Result<T> {
    let decide = |client: &Client| decide(&*client.skill(name).ok_or_else(|| client.unknown_skill(name))?, client);
    let denied = |fault: Error| match fault.kind {
        ErrorKind::Denied => fault.hint(format!("ask an owner of `{name}`, or an admin, to run this")),
        _ => fault,
    };
    if !dry_run {
        return client.write(names, observer, |draft, client| {
            let (action, outcome) = decide(client)?;
            action.map_or(Ok(()), |action| draft.append(name, action)).map_err(denied)?;
            Ok(outcome)
        });
    }
    let key = client.access().existing_key()?.unwrap_or_else(SecretKey::generate);
    let draft = client.draft(names, key, observer)?;
    let (action, outcome) = decide(client)?;
    match action {
        Some(action) if draft.may_write() => draft.check(name, action).map_err(denied)?,
        Some(_) => observer.note(&format!("you have no key that may write here, so who owns `{name}` was not checked")),
        None => {}
    }
    Ok(outcome)
}
