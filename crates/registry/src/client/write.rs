//! Writing to a registry: reread, sign, submit, and start again if another writer came first.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;
use skillpkg_format::log::{Check, RegistryAction, RegistryLog, Role, SkillAction, SkillLog};
use skillpkg_format::{Digest, ErrorKind, Name, Observer, PublicKey, Result, SecretKey};

use super::{Client, Scope};
use crate::race::Race;
use crate::remote::{LogQuery, LogTail, LogUpdate, Remote, Submission, Tarball};
use crate::store::Store;

/// How long a writer keeps trying while others win.
const PATIENCE: Duration = Duration::from_secs(120);
const PAUSE_PER_LOSS: Duration = Duration::from_millis(20);

/// A [`Submission`] in the making, over logs whose every signature was checked.
pub struct Draft {
    registry: Arc<RegistryLog>,
    /// The first line of an embedded registry that this write will create.
    first_line: Option<String>,
    logs: HashMap<Name, Arc<SkillLog>>,
    key: SecretKey,
    time: Timestamp,
    submission: Submission,
}

impl Draft {
    pub fn registry(&self) -> &RegistryLog {
        &self.registry
    }

    /// Whether the key is that of a current admin or publisher.
    pub fn may_write(&self) -> bool {
        let member = self.registry.member(&self.key.public());
        member.is_some_and(|member| member.revoked.is_none() && member.role != Role::Reader)
    }

    /// The log of a name that the draft was made for, with the lines added so far.
    pub fn log(&self, name: &Name) -> Arc<SkillLog> {
        self.logs.get(name).cloned().unwrap_or_else(|| Arc::new(SkillLog::empty(name.clone(), &self.registry)))
    }

    /// Signs `action` as the next line of a skill's log. An action that the rules refuse leaves the draft as it was.
    pub fn append(&mut self, name: &Name, action: SkillAction) -> Result<()> {
        let empty = || Arc::new(SkillLog::empty(name.clone(), &self.registry));
        let log = Arc::make_mut(self.logs.entry(name.clone()).or_insert_with(empty));
        let line = log.sign(action, &self.key, self.time);
        log.add_own(&line, &self.registry)?;
        self.submission.skills.entry(name.clone()).or_default().push_str(&line);
        Ok(())
    }

    /// Whether [`Self::append`] would take `action`.
    pub fn check(&self, name: &Name, action: SkillAction) -> Result<()> {
        let log = self.log(name);
        log.check_own(&log.sign(action, &self.key, self.time), &self.registry)
    }

    /// Signs `action` as the next line of `registry.log`.
    pub fn append_to_registry(&mut self, action: RegistryAction) -> Result<()> {
        let (log, line) = RegistryLog::clone(&self.registry).append(action, &self.key, self.time)?;
        self.registry = Arc::new(log);
        self.submission.registry.push_str(&line);
        Ok(())
    }

    /// What [`Self::append_to_registry`] would make of `registry.log`.
    pub fn registry_after(&self, action: RegistryAction) -> Result<RegistryLog> {
        RegistryLog::clone(&self.registry).append(action, &self.key, self.time).map(|(log, _)| log)
    }

    pub fn key(&self) -> PublicKey {
        self.key.public()
    }

    pub fn attach(&mut self, digest: Digest, tarball: Tarball) {
        self.submission.packages.insert(digest, tarball);
    }
}

impl Client {
    /// Rereads the logs of `names`, checking every signature, and starts a draft over them. Creates nothing.
    pub fn draft(&mut self, names: &[Name], key: SecretKey, observer: &dyn Observer) -> Result<Draft> {
        self.check = Check::All;
        self.registry = None;
        self.synced.clear();
        self.sync_with_registry(names, Scope::Named, observer)?;
        let time = Timestamp::now();
        let (registry, first_line) = match &self.registry {
            Some(registry) => (registry.clone(), None),
            None => {
                let line = RegistryLog::first_line(self.access.identity.name.clone(), None, &key, time);
                (Arc::new(RegistryLog::read(line.as_bytes(), Check::New)?), Some(line))
            }
        };
        Ok(Draft { registry, first_line, logs: self.synced.clone(), key, time, submission: Submission::default() })
    }

    /// Lets `build` fill a draft over the logs of `names`, and lands it as one commit. An empty draft writes nothing.
    ///
    /// `build` runs again, on newer logs, each time another writer comes first.
    pub fn write<T>(
        &mut self,
        names: &[Name],
        observer: &dyn Observer,
        mut build: impl FnMut(&mut Draft, &mut Self) -> Result<T>,
    ) -> Result<T> {
        self.identify()?;
        let key = self.access.key()?;
        self.connect(observer)?;
        let mut race = Race::start();
        loop {
            let mut draft = self.draft(names, key.clone(), observer)?;
            let built = build(&mut draft, self).map_err(|error| self.explain_refusal(error))?;
            if draft.submission.skills.is_empty() && draft.submission.registry.is_empty() {
                return Ok(built);
            }
            match self.submit(&draft, observer) {
                Ok(()) => {
                    // The write has landed, so failing to remember it must not report it as lost.
                    self.remember(draft).and_then(|()| self.save(observer)).unwrap_or_else(|it| observer.warn(it));
                    return Ok(built);
                }
                Err(error) if error.kind == ErrorKind::Raced && race.elapsed() < PATIENCE => race.pause(PAUSE_PER_LOSS),
                Err(error) => return Err(error),
            }
        }
    }

    /// What a synced log would mean under `registry`.
    pub fn log_under(&self, name: &Name, registry: &RegistryLog) -> Result<SkillLog> {
        let cached = self.histories.get(name).and_then(|history| history.cached.as_ref());
        SkillLog::read(name.clone(), cached.map_or(&[], |cached| &cached.text), registry, Check::Cached)
    }

    /// Has the registry delete whatever earlier purges of `name` failed to. A submission with no lines asks for that.
    pub fn finish_purges(&mut self, name: &Name, observer: &dyn Observer) -> Result<()> {
        if self.registry().is_none_or(|registry| registry.packages().is_none()) {
            return Ok(());
        }
        let submission = Submission { skills: [(name.clone(), String::new())].into(), ..Submission::default() };
        self.connect(observer)?.map_or(Ok(()), |remote| remote.submit(&submission))
    }

    /// Fails if the registry is served as plain files. Only a submission tells, so this sends an empty one.
    pub fn require_writable(&mut self, observer: &dyn Observer) -> Result<()> {
        let server = self.connect(observer)?.filter(|remote| remote.as_server().is_some());
        server.map_or(Ok(()), |server| server.submit(&Submission::default()))
    }

    fn submit(&mut self, draft: &Draft, observer: &dyn Observer) -> Result<()> {
        let remote: Arc<dyn Remote> = match &draft.first_line {
            Some(line) => Arc::new(Store::init(&self.access.home.embedded_registry(), line)?),
            None => self.connect(observer)?.expect("a draft over an existing registry was read from it"),
        };
        self.remote.insert(remote).submit(&draft.submission)
    }

    /// Takes in a landed draft as if the registry had sent its lines.
    fn remember(&mut self, draft: Draft) -> Result<()> {
        let past = |lines: String| LogTail::Past(Bytes::from(lines));
        let heads = draft.submission.skills.keys().map(|name| {
            let log = self.synced.remove(name);
            (name.clone(), log.and_then(|log| log.head()))
        });
        let skills = heads.collect();
        let query = LogQuery { registry: self.registry().map(RegistryLog::head), skills, ..LogQuery::default() };
        let skills = draft.submission.skills.into_iter().map(|(name, lines)| (name, past(lines))).collect();
        self.check = Check::Runs;
        self.accept(
            &query,
            LogUpdate { registry: past(draft.first_line.unwrap_or_default() + &draft.submission.registry), skills },
        )
    }
}
