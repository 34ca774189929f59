//! A scratch registry, signed submissions for it, and servers over it.

use std::io::Read;
use std::path::PathBuf;

use jiff::Timestamp;
use serde_json::json;
use skillpkg_format::log::{Check, RegistryLog, Release, SkillAction, SkillLog};
use skillpkg_format::skill::Skill;
use skillpkg_format::{Digest, Name, Requirement, Result, SecretKey, Silent, tarball};
use skillpkg_registry::http::{Foreseen, HttpRemote};
use skillpkg_registry::remote::{LogQuery, LogTail, LogUpdate, Receiver, Remote, Submission, Tarball};
use skillpkg_registry::store::Store;

use crate::support::{Server, World};

pub fn name(text: &str) -> Name {
    text.parse().unwrap()
}

pub fn query(names: &[&str]) -> LogQuery {
    LogQuery { skills: names.iter().map(|text| (name(text), None)).collect(), ..LogQuery::default() }
}

pub fn remote(url: &str) -> HttpRemote {
    HttpRemote::new(url.parse().unwrap())
}

/// Bytes that do not compress.
pub fn noise(size: usize) -> Vec<u8> {
    (0_usize..).flat_map(|index| Digest::of(index.to_le_bytes()).0).take(size).collect()
}

/// Packs `name@version`, which depends on the names that follow it, with `data` in a file.
pub fn pack(spec: &str, data: &[u8]) -> (Name, Release, Vec<u8>) {
    let mut words = spec.split(['@', ' ']);
    let (skill, version) = (words.next().unwrap(), words.next().unwrap());
    let manifest = json!({ "skill_id": skill, "version": version, "dependencies": words.collect::<Vec<_>>() });
    let text = format!("---\nname: {skill}\ndescription: Does one thing.\n---\n\nSteps.\n");
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path().join(skill);
    fs_err::create_dir(&folder).unwrap();
    for (file, content) in
        [("skill.json", manifest.to_string().as_bytes()), ("SKILL.md", text.as_bytes()), ("data", data)]
    {
        fs_err::write(folder.join(file), content).unwrap();
    }
    let mut bytes = Vec::new();
    let packed = tarball::pack(&Skill::read(&folder, &folder, None, &Silent).unwrap(), &mut bytes).unwrap();
    (name(skill), packed.release(&name(skill), version.parse().unwrap()), bytes)
}

pub struct Registry {
    pub world: World,
    pub admin: SecretKey,
    pub store: Store,
}

impl Registry {
    pub fn new() -> Self {
        Self::with_packages(None)
    }

    pub fn with_packages(url: Option<&str>) -> Self {
        let (world, admin) = (World::new(), SecretKey::generate());
        let first_line = RegistryLog::first_line(name("admin"), url.map(str::to_owned), &admin, Timestamp::now());
        Self { store: Store::init(&world.registry(), &first_line).unwrap(), world, admin }
    }

    pub fn members(&self) -> RegistryLog {
        RegistryLog::read(&self.store.snapshot().unwrap().registry_log().unwrap(), Check::All).unwrap()
    }

    pub fn log(&self, skill: &str) -> SkillLog {
        let text = self.store.snapshot().unwrap().skill_log(&name(skill)).unwrap();
        SkillLog::read(name(skill), &text, &self.members(), Check::All).unwrap()
    }

    /// Releases each of `specs`, as [`pack`] reads them.
    pub fn sign(&self, key: &SecretKey, specs: &[&str], data: &[u8]) -> Submission {
        let mut submission = Submission::default();
        for spec in specs {
            let (skill, release, tarball) = pack(spec, data);
            submission.packages.insert(release.digest, Tarball::Memory(tarball.into()));
            let signed =
                self.log(skill.as_str()).append(SkillAction::Release(release), key, Timestamp::now(), &self.members());
            submission.skills.insert(skill, signed.unwrap().1);
        }
        submission
    }

    pub fn publish(&self, specs: &[&str]) -> Submission {
        let submission = self.sign(&self.admin, specs, b"");
        self.store.submit(&submission).unwrap();
        submission
    }

    /// Runs `git` in the repository. It must succeed without a complaint.
    pub fn git(&self, args: &[&str]) -> String {
        let output = self.world.command("git").arg("--git-dir").arg(self.store.path()).args(args).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "git {args:?}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn fsck(&self) {
        assert_eq!(self.git(&["fsck", "--strict", "--full", "--no-progress"]), "");
    }

    pub fn commits(&self) -> usize {
        self.git(&["rev-list", "main"]).lines().count()
    }

    /// A clone by a user whose git changes line ends.
    pub fn checkout(&self) -> PathBuf {
        let folder = self.world.path("checkout");
        let (from, to) = (self.store.path().to_str().unwrap(), folder.to_str().unwrap());
        self.git(&["clone", "--quiet", "--config", "core.autocrlf=true", from, to]);
        folder
    }

    pub fn serve(&self) -> Server {
        Server::start(&self.world, self.store.path())
    }
}

impl Server {
    pub fn remote(&self) -> HttpRemote {
        remote(&self.url)
    }
}

/// What a fetch handed over.
#[derive(Debug, Default)]
pub struct Fetched {
    pub updates: Vec<LogUpdate>,
    digests: Vec<Digest>,
}

impl Fetched {
    /// The skills' logs that have something to say, by name.
    pub fn news(&self) -> Vec<(Name, LogTail)> {
        let mut skills = self.updates[0].skills.clone();
        skills.retain(|(_, tail)| *tail != LogTail::Past("".into()));
        skills.sort_by_key(|(name, _)| name.clone());
        skills
    }

    pub fn digests(&self) -> Vec<Digest> {
        let mut digests = self.digests.clone();
        digests.sort();
        digests
    }
}

impl Receiver for Fetched {
    fn logs(&mut self, update: LogUpdate) -> Result<()> {
        assert!(self.updates.is_empty() && self.digests.is_empty(), "the logs come first, and once");
        self.updates.push(update);
        Ok(())
    }

    fn package(&mut self, digest: Digest, size: u64, body: &mut dyn Read) -> Result<()> {
        assert_eq!(Digest::of_reader(body).unwrap(), (digest, size));
        self.digests.push(digest);
        Ok(())
    }
}

/// Announces an install of `to_install`, and then takes those of the server's guesses that are `wanted`.
pub fn foreseen(remote: &dyn Remote, mut query: LogQuery, to_install: &str, wanted: &[Digest]) -> Vec<Digest> {
    struct Later(Option<Foreseen>);

    impl Receiver for Later {
        fn logs(&mut self, _: LogUpdate) -> Result<()> {
            Ok(())
        }

        fn package(&mut self, _: Digest, _: u64, _: &mut dyn Read) -> Result<()> {
            panic!("a guess must wait until it is wanted")
        }

        fn foreseen(&mut self, foreseen: Foreseen) {
            self.0 = Some(foreseen);
        }
    }

    let requirement: Requirement = to_install.parse().unwrap();
    query.to_install.insert(requirement.name.clone(), requirement.range_or_any());
    let (mut later, mut fetched) = (Later(None), Fetched::default());
    remote.fetch(&query, &[], &mut later).unwrap();
    let take = |digest, size, body: &mut dyn Read| fetched.package(digest, size, body);
    later.0.unwrap().deliver(wanted.iter().copied().collect(), take).unwrap();
    fetched.digests()
}

pub fn fetch(remote: &dyn Remote, query: &LogQuery, packages: &[Digest]) -> Result<Fetched> {
    let mut fetched = Fetched::default();
    remote.fetch(query, packages, &mut fetched).map(|()| fetched)
}
