//! Publishing every skill under some paths as one commit.

mod batch;
mod history;
mod plan;
mod version;

use std::collections::HashMap;
use std::path::PathBuf;

use skillpkg_format::disk::{self, Durability};
use skillpkg_format::interface::Verdict;
use skillpkg_format::log::SkillAction;
use skillpkg_format::skill::{Skill, discover};
use skillpkg_format::tarball::FileRecord;
use skillpkg_format::{Digest, Error, Name, Observer, Result, SecretKey, Silent, Version, error};
use skillpkg_registry::client::{Client, Draft};

use self::batch::Batch;
use self::history::History;
use self::plan::{Fate, Signer};
use self::version::Since;

#[derive(Clone, Debug, Default)]
pub struct PublishOptions {
    /// Check everything, and write nothing.
    pub dry_run: bool,
    /// In a dry run, do not compress what is far below the size limit. Its `digest` and `size` are then its files'.
    pub uncompressed: bool,
    /// Publish what does not fail, and does not depend on what fails.
    pub keep_going: bool,
    /// Write the smallest allowed version into each manifest whose own will not do.
    pub bump: bool,
    /// Another name for the one skill.
    pub name: Option<Name>,
}

#[derive(Debug, Default)]
pub struct Publication {
    /// In dependency order. In a dry run, what would be published.
    pub published: Vec<Released>,
    pub unchanged: Vec<Released>,
    pub failed: Vec<Failed>,
}

#[derive(Debug)]
pub struct Released {
    pub name: Name,
    pub version: Version,
    pub path: PathBuf,
    pub digest: Digest,
    pub size: u64,
    pub files: Vec<FileRecord>,
}

#[derive(Clone, Debug)]
pub struct Failed {
    pub path: PathBuf,
    pub error: Error,
}

/// A skill's own fault is listed in the result; an error here is the registry's, and nothing was published.
pub fn publish(
    client: &mut Client,
    paths: &[PathBuf],
    options: &PublishOptions,
    observer: &dyn Observer,
) -> Result<Publication> {
    let batch = Batch::pack(paths, options.name.as_ref(), options.dry_run && options.uncompressed, observer);
    if batch.candidates.is_empty() {
        return Ok(Publication { failed: batch.failed, ..Publication::default() });
    }
    let (names, mut history) = (batch.names(), History::default());
    let mut judge = |draft: &Draft, client: &mut Client, signer| {
        let history = history.compare(&batch, draft, client, observer)?;
        let fates = plan::decide(&batch, draft, &history, signer, options)?;
        warn_of_unjudged(&batch, &history, observer);
        Ok::<_, Error>((report(&batch, &fates, options, observer), fates))
    };
    let mut publication = if options.dry_run {
        // A draft needs a key, and a throwaway one is as good as a reader's.
        let key = client.access().existing_key()?.unwrap_or_else(SecretKey::generate);
        let draft = client.draft(&names, key, observer)?;
        let signer = if draft.may_write() { Signer::Checked } else { Signer::Unknown };
        if signer == Signer::Unknown {
            observer.note("you have no key that may publish here, so who owns each name was not checked");
        }
        judge(&draft, client, signer)?.0
    } else {
        client.write(&names, observer, |draft, client| {
            let (publication, fates) = judge(draft, client, Signer::Checked)?;
            // A bump changes the files, so they are signed in a second pass.
            if !options.bump && !publication.published.is_empty() {
                sign(&batch, fates, draft)?;
            }
            Ok(publication)
        })?
    };
    if options.bump && !options.dry_run && !publication.published.is_empty() {
        client.require_writable(observer)?;
        write_versions(batch.skills, paths, &publication, options.name.as_ref(), observer)?;
        return publish(client, paths, &PublishOptions { bump: false, ..options.clone() }, observer);
    }
    publication.failed.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(publication)
}

/// Puts the versions of `publication` into the manifests that state others: all of them, or none.
fn write_versions(
    mut skills: Vec<Skill>,
    paths: &[PathBuf],
    publication: &Publication,
    rename: Option<&Name>,
    observer: &dyn Observer,
) -> Result<()> {
    let versions: HashMap<_, _> = publication.published.iter().map(|it| (&it.path, &it.version)).collect();
    let stated = |skill: &Skill| Some((skill.name.clone(), skill.manifest.version.clone()?));
    let mut bumps: HashMap<_, _> =
        skills.iter().filter_map(|skill| Some((stated(skill)?, *versions.get(&skill.folder)?))).collect();
    bumps.retain(|(_, old), new| old != *new);
    loop {
        let mut files = Vec::new();
        for skill in &skills {
            if let Some(((name, old), new)) = stated(skill).and_then(|it| bumps.get_key_value(&it)) {
                observer.note(&format!("`{name}` goes from {old} to {new} in `{}`", skill.folder.display()));
                files.extend(skill.with_version(new)?);
            }
        }
        if files.is_empty() {
            return Ok(());
        }
        for (path, bytes) in files {
            disk::replace(&fs_err::canonicalize(path)?, &bytes, Durability::Flushed)?;
        }
        // Equal copies of a skill are found as one, so the next shows only now.
        skills = discover(paths, None, &Silent).skills;
        skills.iter_mut().for_each(|skill| skill.name = rename.unwrap_or(&skill.name).clone());
    }
}

fn warn_of_unjudged(batch: &Batch, history: &[Option<Since>], observer: &dyn Observer) {
    for (candidate, since) in batch.candidates.iter().zip(history).filter_map(|(it, since)| Some((it, since.as_ref()?)))
    {
        for change in since.changes.iter().filter(|change| change.verdict == Verdict::Warning) {
            let warning = error!(Invalid, "`{}` has changed since {}: {}", candidate.name, since.version, change.what);
            observer.warn(warning.at(&candidate.folder).hint("if that could break a caller, publish a major version"));
        }
    }
}

fn sign(batch: &Batch, fates: Vec<Fate>, draft: &mut Draft) -> Result<()> {
    for (candidate, fate) in batch.candidates.iter().zip(fates) {
        if let Fate::New(release) = fate {
            draft.attach(release.digest, candidate.tarball.clone());
            draft.append(&candidate.name, SkillAction::Release(release))?;
        }
    }
    Ok(())
}

fn report(batch: &Batch, fates: &[Fate], options: &PublishOptions, observer: &dyn Observer) -> Publication {
    let mut publication = Publication { failed: batch.failed.clone(), ..Publication::default() };
    for (candidate, fate) in batch.candidates.iter().zip(fates) {
        let (name, path) = (&candidate.name, &candidate.folder);
        let (list, release) = match fate {
            Fate::New(release) => (&mut publication.published, release),
            Fate::Unchanged(published) => {
                if let Some(yank) = &published.yanked {
                    let release = format!("{name}@{}", published.release.version);
                    let warning = error!(Invalid, "these files are `{release}`, which is yanked").at(path);
                    observer.warn(warning.hint(match yank.purged || yank.security {
                        true => "mend what it was yanked for, and publish that as a new version".to_owned(),
                        false => format!("`skillpkg yank --undo {release}` restores it"),
                    }));
                }
                (&mut publication.unchanged, &published.release)
            }
            Fate::Failed(error) => {
                publication
                    .failed
                    .push(Failed { path: path.clone(), error: crate::pack::located(error.clone(), path) });
                continue;
            }
        };
        list.push(Released {
            name: name.clone(),
            version: release.version.clone(),
            path: path.clone(),
            digest: release.digest,
            size: release.size,
            files: candidate.packed.contents.files.clone(),
        });
    }
    if !options.keep_going && !publication.failed.is_empty() {
        publication.published.clear();
    }
    publication
}
