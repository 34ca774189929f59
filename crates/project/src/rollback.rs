//! Planning a rollback: the lock as it was before its last change, from `.skillpkg/` or else from git.

use std::path::Path;

use skillpkg_format::lock::Lock;
use skillpkg_format::{Result, disk, error, text};

use crate::plan::{listing, unmet_lines};
use crate::{Plan, Session, git};

/// How many commits that touch the lock may leave its meaning as it is.
const MOST_COMMITS: &str = "--max-count=100";

impl Session<'_> {
    /// Restores the previous lock, or the one at a git `revision`. Also returns where that lock was found.
    pub fn plan_rollback(&mut self, revision: Option<&str>) -> Result<(String, Plan)> {
        self.project.require_existing()?;
        // A named revision can also mend a lock that no longer reads.
        let before = if revision.is_some() { self.lock().ok().flatten() } else { self.lock()? };
        let (origin, mut lock) = match (revision, &before) {
            // Whoever repeats a rollback that was stopped does not mean to undo it.
            (None, Some(current)) if self.rolled_back.as_ref() == Some(&self.env.name) => {
                ("the lock that the interrupted rollback chose".into(), current.clone())
            }
            (None, Some(current)) => self.previous_lock(current)?,
            (None, None) => {
                return Err(error!(NotFound, "`{}` has no lock, so there is nothing to go back from", self.env.name)
                    .hint("if its lock was deleted, `--to GIT_REV` restores it from git"));
            }
            (Some(revision), _) => (format!("git revision `{revision}`"), self.lock_at(revision)?),
        };
        // The clock has run on, so a ramp that comes back would come back at full share.
        let running = before.as_ref().map_or(&[][..], |before| &before.routes);
        lock.routes.iter_mut().filter(|route| !running.contains(route)).for_each(|route| route.start = None);
        if self.env.from.is_none() && !self.is_current(&lock)? {
            self.observer.warn(
                error!(
                    Invalid,
                    "`{}` follows `skillpkg.toml`, which asks for something else than this lock", self.env.name
                )
                .hint("restore `skillpkg.toml` too, or the next `skillpkg install` moves the lock again"),
            );
        }
        let (env, undone) = (&self.env.name, unmet_lines(&self.env.settings.skills, &lock.installed(), &lock));
        if self.env.from.is_some() && !undone.is_empty() {
            self.observer.warn(
                error!(Invalid, "`[env.{env}.skills]` asks for something else than this lock for {}", listing(undone))
                    .hint(format!("restore that table too, or the next `skillpkg promote {env}` follows it again")),
            );
        }
        Ok((origin, Plan { before, lock, is_rollback: true, ..Plan::default() }))
    }

    pub(crate) fn previous_lock(&self, current: &Lock) -> Result<(String, Lock)> {
        let (layout, env) = (&self.project.layout, &self.env.name);
        let path = layout.previous_lock(env);
        // The kept lock is out of date if the lock has since come from elsewhere, as by `git pull`.
        let kept = disk::read_text(&path)?.filter(|text| text.starts_with(&Lock::successor_mark(&current.to_toml())));
        if let Some(text) = kept {
            return Ok(("its lock before the last change".into(), Lock::parse(&text, &path)?));
        }
        let file = format!("./{}", self.lock_file_name());
        let commits = git::ask(
            self.project.root(),
            &["rev-list", "--first-parent", "--abbrev-commit", MOST_COMMITS, "HEAD", "--", &file],
        );
        for commit in String::from_utf8_lossy(&commits.unwrap_or_default()).lines() {
            match self.lock_at(commit) {
                Ok(lock) if lock != *current => return Ok((format!("commit {commit}"), lock)),
                Ok(_) => {}
                Err(fault) => return Err(fault.hint("name an earlier revision with `--to GIT_REV`")),
            }
        }
        Err(error!(NotFound, "there is no earlier lock of `{env}`, here or in git's history")
            .hint("in a shallow clone run `git fetch --unshallow`; or name a revision with `--to GIT_REV`"))
    }

    fn lock_file_name(&self) -> String {
        self.project.layout.lock(&self.env.name).file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    fn lock_at(&self, revision: &str) -> Result<Lock> {
        let object = format!("{revision}:./{}", self.lock_file_name());
        let bytes =
            git::ask(self.project.root(), &["cat-file", "blob", "--end-of-options", &object]).map_err(|error| {
                error
                    .context(format!("git has no `{}` at `{revision}`", self.lock_file_name()))
                    .hint("name a revision of the project's git repository in which the lock is committed")
            })?;
        Lock::parse(&text::decode(&bytes, Path::new(&object))?, Path::new(&object))
    }
}
