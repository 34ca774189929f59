//! What becomes of each skill of a batch, given the registry's logs. Nothing here writes.

use rayon::prelude::*;
use skillpkg_format::log::{Published, Release, SkillAction};
use skillpkg_format::{Error, ErrorKind, Name, Range, Result, error};
use skillpkg_registry::client::Draft;

use super::PublishOptions;
use super::batch::{Batch, Candidate};
use super::version::{self, Since};

pub(super) enum Fate {
    New(Release),
    Unchanged(Published),
    Failed(Error),
}

/// Whether the draft's key is the one that will publish.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Signer {
    Checked,
    Unknown,
}

/// The fate of each of the batch's candidates. Fails as a whole if the key may not publish at all.
pub(super) fn decide(
    batch: &Batch,
    draft: &Draft,
    history: &[Option<Since>],
    signer: Signer,
    options: &PublishOptions,
) -> Result<Vec<Fate>> {
    let PublishOptions { bump, keep_going, .. } = *options;
    let judge = |(candidate, since): (_, &Option<Since>)| {
        judge(candidate, since.as_ref(), batch, draft, signer, bump).unwrap_or_else(Fate::Failed)
    };
    let mut fates: Vec<_> = batch.candidates.par_iter().zip(history).map(judge).collect();
    for fate in fates.iter().filter(|_| !draft.may_write()) {
        if let Fate::Failed(error) = fate
            && error.kind == ErrorKind::Denied
        {
            return Err(error.clone());
        }
    }
    // In dependency order one pass would do, but for cycles.
    let mut is_settled = false;
    while !std::mem::replace(&mut is_settled, true) {
        for (place, candidate) in batch.candidates.iter().enumerate() {
            if !matches!(fates[place], Fate::New(_)) {
                continue;
            }
            let supply = Supply { batch, draft, fates: &fates, keep_going };
            let unmet =
                candidate.dependencies().iter().filter_map(|(name, range)| supply.lacks(candidate, name, range));
            let summary = |count| format!("`{}` has {count} unmet dependencies", candidate.name);
            if let Err(error) = Error::gather(unmet.collect(), summary) {
                fates[place] = Fate::Failed(error);
                is_settled = false;
            }
        }
    }
    Ok(fates)
}

/// A candidate's fate, leaving its dependencies aside.
fn judge(
    candidate: &Candidate,
    since: Option<&Since>,
    batch: &Batch,
    draft: &Draft,
    signer: Signer,
    bump: bool,
) -> Result<Fate> {
    let name = &candidate.name;
    if candidate.stated_version().is_none() && batch.places(name).len() > 1 {
        return Err(error!(Invalid, "this `{name}` states no version, and another folder of that name does")
            .hint("give each its own name or version, or list one in `.skillignore`"));
    }
    let (log, stated) = (draft.log(name), candidate.stated_version());
    if let Some(published) = version::same(&log, stated, candidate.files) {
        return Ok(Fate::Unchanged(published.clone()));
    }
    let version = match stated.map(|stated| (stated, version::objection(&log, stated, since))) {
        Some((stated, None)) => stated.clone(),
        // Of several folders of one name, none is plainly the one to move on.
        Some((_, Some(objection))) if !bump || batch.places(name).len() > 1 => return Err(objection),
        _ => version::smallest_allowed(&log, stated, since),
    };
    let release = candidate.packed.release(name, version);
    if signer == Signer::Checked {
        draft.check(name, SkillAction::Release(release.clone()))?;
    }
    Ok(Fate::New(release))
}

/// The versions that the registry and the batch offer.
struct Supply<'a> {
    batch: &'a Batch,
    draft: &'a Draft,
    fates: &'a [Fate],
    keep_going: bool,
}

impl Supply<'_> {
    /// Why `dependent` cannot count on `name@range`, if it cannot.
    fn lacks(&self, dependent: &Candidate, name: &Name, range: &Range) -> Option<Error> {
        if self.batch.places_in(name, range).any(|place| matches!(self.fates[place], Fate::New(_))) {
            return None;
        }
        let places = self.batch.places(name);
        let mut has_failed = places.is_empty() && self.batch.failed_names.contains(name);
        let mut versions = Vec::new();
        for &place in places {
            match &self.fates[place] {
                Fate::New(release) if range.matches(&release.version) => return None,
                Fate::New(release) => versions.push(&release.version),
                Fate::Failed(_) => {
                    has_failed |= self.batch.candidates[place].stated_version().is_none_or(|it| range.matches(it));
                }
                Fate::Unchanged(_) => {}
            }
        }
        let dependent = &dependent.name;
        if has_failed {
            // An older release may be in range, but it is not what the dependent was written against. When nothing
            // will be published anyway, the dependency's own fault says it all.
            return self
                .keep_going
                .then(|| error!(Invalid, "`{dependent}` is held back: it needs `{name}`, which failed"));
        }
        let log = self.draft.log(name);
        let in_range = || range.select(log.releases(), |it| &it.release.version).map(|index| &log.releases()[index]);
        if in_range().any(|published| published.yanked.is_none()) {
            return None;
        }
        versions.extend(log.latest().map(|latest| &latest.release.version));
        let (cause, hint) = match versions.first() {
            None => ("no skill has that name".to_owned(), format!("publish `{name}` first, or in the same command")),
            Some(_) if in_range().next().is_some() => {
                ("every version in that range is yanked".into(), format!("publish a new version of `{name}`"))
            }
            Some(version) => (
                format!("no version is in that range; there is {version}"),
                format!("change the range, or publish that version of `{name}`"),
            ),
        };
        Some(error!(NotFound, "`{dependent}` needs `{name}@{range}`, but {cause}").hint(hint))
    }
}
