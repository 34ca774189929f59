//! The rules of the logs, one by one.

use std::collections::BTreeMap;

use jiff::Timestamp;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::line::Chain;
use super::*;
use crate::{ErrorKind, Kind, Result, SecretKey, Version};

const TIME: Timestamp = Timestamp::UNIX_EPOCH;

/// Each member is named by its role, and its key follows from that name.
fn key(member: &str) -> SecretKey {
    SecretKey::from_seed(Digest::of(member).0)
}

fn name(text: &str) -> Name {
    text.parse().unwrap()
}

fn version(text: &str) -> Version {
    text.parse().unwrap()
}

fn release(number: &str) -> SkillAction {
    SkillAction::Release(Release {
        version: version(number),
        kind: Kind::Instructions,
        description: "Reads things.".into(),
        digest: Digest::of(number),
        size: 1,
        files: Digest::of(number),
        dependencies: BTreeMap::new(),
        python: Default::default(),
        keywords: Vec::new(),
        tags: Vec::new(),
        renamed_from: None,
    })
}

fn yank(number: &str, purged: bool) -> SkillAction {
    SkillAction::Yank { version: version(number), yank: Yank { purged, ..Yank::default() } }
}

fn owners(members: &[&str]) -> SkillAction {
    SkillAction::Owners { keys: members.iter().map(|member| key(member).public()).collect() }
}

fn add(member: &str, role: Role) -> RegistryAction {
    RegistryAction::AddMember { name: name(member), key: key(member).public(), role }
}

fn hashes(text: &str) -> Vec<Digest> {
    text.lines().map(Digest::of).collect()
}

fn head(text: &str, lines: usize) -> Head {
    Head { lines, hash: hashes(text)[lines - 1] }
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T>, kind: ErrorKind, words: &str) {
    let error = outcome.err().expect("it was accepted");
    assert!(error.kind == kind && error.message.contains(words), "{:?}: {error}", error.kind);
}

/// The text of `registry.log` and of the log of `pdf`.
#[derive(Clone)]
struct Texts {
    registry: String,
    skill: String,
}

impl Texts {
    /// Five lines: `founder`, a second `admin`, two publishers and a `reader`.
    fn new() -> Self {
        let registry = RegistryLog::first_line(name("founder"), None, &key("founder"), TIME);
        let mut texts = Self { registry, skill: String::new() };
        let members =
            [("admin", Role::Admin), ("owner", Role::Publisher), ("other", Role::Publisher), ("reader", Role::Reader)];
        for (member, role) in members {
            texts.govern("founder", add(member, role)).unwrap();
        }
        texts
    }

    fn registry(&self) -> RegistryLog {
        RegistryLog::read(self.registry.as_bytes(), Check::Runs).unwrap()
    }

    fn read(&self, check: Check) -> Result<SkillLog> {
        SkillLog::read(name("pdf"), self.skill.as_bytes(), &self.registry(), check)
    }

    fn skill(&self) -> SkillLog {
        self.read(Check::Runs).unwrap()
    }

    fn govern(&mut self, signer: &str, action: RegistryAction) -> Result<()> {
        self.registry += &self.registry().append(action, &key(signer), TIME)?.1;
        Ok(())
    }

    fn write(&mut self, signer: &str, action: SkillAction) -> Result<()> {
        self.skill += &self.skill().append(action, &key(signer), TIME, &self.registry())?.1;
        Ok(())
    }

    /// Adds a line unchecked, as a push straight to the git repository does.
    fn push(&mut self, signer: &str, action: SkillAction) {
        let chain =
            Chain { registry: Some(self.registry().id()), skill: Some(name("pdf")), hashes: hashes(&self.skill) };
        self.skill += &chain.sign(action, &key(signer), TIME);
    }

    fn push_to_registry(&mut self, signer: &str, action: RegistryAction) {
        let chain = Chain { registry: Some(self.registry().id()), skill: None, hashes: hashes(&self.registry) };
        self.registry += &chain.sign(action, &key(signer), TIME);
    }

    /// Revokes `member`, leaving in force so many lines of each log.
    fn revocation(&self, member: &str, registry_lines: usize, skill_lines: usize) -> RegistryAction {
        let skills = (skill_lines > 0).then(|| (name("pdf"), head(&self.skill, skill_lines))).into_iter().collect();
        let registry = head(&self.registry, registry_lines);
        RegistryAction::Revoke(Revocation { key: key(member).public(), registry, skills })
    }

    fn revoke(&mut self, signer: &str, member: &str, registry_lines: usize, skill_lines: usize) -> Result<()> {
        self.govern(signer, self.revocation(member, registry_lines, skill_lines))
    }

    fn versions(&self) -> Vec<String> {
        self.skill().releases().iter().map(|published| published.release.version.to_string()).collect()
    }

    fn current_members(&self) -> String {
        let registry = self.registry();
        let mut names: Vec<_> =
            registry.members().filter(|it| it.revoked.is_none()).map(|it| it.name.as_str()).collect();
        names.sort_unstable();
        names.join(" ")
    }
}

fn void_lines(void: &[Void]) -> Vec<usize> {
    void.iter().map(|void| void.line).collect()
}

#[test]
fn only_admins_add_members_and_a_role_never_changes() {
    let mut texts = Texts::new();
    assert_refused(texts.govern("owner", add("new", Role::Admin)), ErrorKind::Denied, "not an admin");
    assert_refused(texts.govern("stranger", add("new", Role::Admin)), ErrorKind::Denied, "not a member");
    assert_refused(texts.govern("admin", add("reader", Role::Admin)), ErrorKind::Invalid, "already added");
    let same_name = RegistryAction::AddMember { name: name("Owner"), key: key("new").public(), role: Role::Reader };
    assert_refused(texts.govern("admin", same_name), ErrorKind::Invalid, "already named");

    texts.push_to_registry("owner", add("accomplice", Role::Admin));
    texts.push("accomplice", release("1.0.0"));
    assert_eq!(texts.current_members(), "admin founder other owner reader");
    assert_eq!((void_lines(texts.registry().void()), void_lines(texts.skill().void())), (vec![6], vec![1]));
}

#[test]
fn the_first_publisher_owns_a_name() {
    let mut texts = Texts::new();
    assert_refused(texts.write("reader", release("1.0.0")), ErrorKind::Denied, "is a reader");
    assert_refused(texts.write("owner", owners(&["owner"])), ErrorKind::NotFound, "no skill is named");
    texts.write("owner", release("1.0.0")).unwrap();
    for action in [release("1.1.0"), yank("1.0.0", false), owners(&["other"])] {
        assert_refused(texts.write("other", action), ErrorKind::Denied, "owned by `owner`");
    }
    texts.write("admin", release("1.1.0")).unwrap();
    assert_eq!(texts.skill().owners(), [key("owner").public()]);

    assert_refused(texts.write("owner", owners(&[])), ErrorKind::Invalid, "at least one owner");
    assert_refused(texts.write("owner", owners(&["stranger"])), ErrorKind::Invalid, "no member's key");
    assert_refused(texts.write("owner", owners(&["other", "other"])), ErrorKind::Invalid, "listed twice");
    texts.write("owner", owners(&["other"])).unwrap();
    texts.write("other", release("1.2.0")).unwrap();
    assert_refused(texts.write("owner", release("1.3.0")), ErrorKind::Denied, "owned by `other`");
}

#[test]
fn a_version_is_taken_by_any_release_of_it_even_a_void_one() {
    let mut texts = Texts::new();
    texts.write("owner", release("1.0.0")).unwrap();
    texts.write("owner", yank("1.0.0", false)).unwrap();
    texts.push("other", release("2.0.0+build"));
    texts.push("owner", release("1.0.0"));
    assert_eq!((texts.versions(), void_lines(texts.skill().void())), (vec!["1.0.0".to_owned()], vec![3, 4]));
    for taken in ["1.0.0", "1.0.0+other", "2.0.0"] {
        assert!(texts.skill().is_taken(&version(taken)));
        assert_refused(texts.write("owner", release(taken)), ErrorKind::Invalid, "is taken");
    }
    texts.write("owner", release("2.0.1")).unwrap();
}

#[test]
fn a_yank_can_be_undone_and_a_purge_cannot() {
    let mut texts = Texts::new();
    for number in ["1.0.0", "2.0.0", "3.0.0-rc.1"] {
        texts.write("owner", release(number)).unwrap();
    }
    let latest = |texts: &Texts| texts.skill().latest().unwrap().release.version.to_string();
    let unyank = || SkillAction::Unyank { version: version("2.0.0") };
    texts.write("owner", yank("2.0.0", false)).unwrap();
    assert_eq!(latest(&texts), "1.0.0");
    texts.write("owner", unyank()).unwrap();
    assert_eq!(latest(&texts), "2.0.0");

    assert_refused(texts.write("owner", yank("9.0.0", false)), ErrorKind::NotFound, "has no version");
    assert_refused(texts.write("owner", yank("2.0.0", true)), ErrorKind::Denied, "only an admin");
    texts.write("admin", yank("2.0.0", true)).unwrap();
    assert_refused(texts.write("admin", unyank()), ErrorKind::Invalid, "final");
}

#[test]
fn the_newest_deprecation_that_covers_a_version_applies() {
    let mut texts = Texts::new();
    texts.write("owner", release("1.0.0")).unwrap();
    for (range, reason) in [(None, "whole"), (Some("^1"), "old")] {
        let range = range.map(|range| range.parse().unwrap());
        let flag = Deprecation { range, reason: reason.into(), replacement: None, route: None, sunset: None };
        texts.write("owner", SkillAction::Deprecate(flag)).unwrap();
    }
    let reason = |texts: &Texts, number| texts.skill().deprecation(&version(number)).map(|flag| flag.reason.clone());
    assert_eq!((reason(&texts, "1.0.0").unwrap(), reason(&texts, "2.0.0").unwrap()), ("old".into(), "whole".into()));
    texts.write("owner", SkillAction::Undeprecate { range: "^1".parse().ok() }).unwrap();
    assert_eq!(reason(&texts, "1.0.0").unwrap(), "whole");
    texts.write("owner", SkillAction::Undeprecate { range: None }).unwrap();
    assert_eq!(reason(&texts, "1.0.0"), None);
}

#[test]
fn the_last_admin_stays_and_a_revoked_key_never_returns() {
    let mut texts = Texts::new();
    texts.revoke("admin", "founder", 5, 0).unwrap();
    assert_refused(texts.revoke("admin", "admin", 6, 0), ErrorKind::Invalid, "last admin");
    assert_refused(texts.govern("founder", add("new", Role::Reader)), ErrorKind::Denied, "revoked");
    assert_refused(texts.govern("admin", add("founder", Role::Admin)), ErrorKind::Invalid, "already added");
    assert_refused(texts.revoke("admin", "founder", 6, 0), ErrorKind::Invalid, "current member");
}

#[test]
fn a_revocation_voids_what_lies_past_its_heads() {
    let mut texts = Texts::new();
    for number in ["1.0.0", "1.1.0", "1.2.0"] {
        texts.write("owner", release(number)).unwrap();
    }
    for (standing, versions) in [(3, "1.0.0 1.1.0 1.2.0"), (1, "1.0.0"), (0, "")] {
        let mut texts = texts.clone();
        texts.revoke("admin", "owner", 5, standing).unwrap();
        assert_refused(texts.write("owner", release("2.0.0")), ErrorKind::Denied, "revoked");
        texts.push("owner", release("2.0.0"));
        assert_eq!(texts.versions().join(" "), versions);
        assert_eq!(void_lines(texts.skill().void()), (standing + 1..=4).collect::<Vec<_>>());
        assert!(texts.skill().is_taken(&version("1.2.0")));
    }
}

#[test]
fn a_revoked_key_cannot_retell_what_it_signed() {
    let mut texts = Texts::new();
    texts.write("owner", release("1.0.0")).unwrap();
    texts.revoke("admin", "owner", 5, 1).unwrap();
    texts.skill.clear();
    assert_refused(texts.read(Check::Runs), ErrorKind::Untrusted, "revocation vouches");
    texts.push("owner", release("6.6.6"));
    assert_refused(texts.read(Check::Runs), ErrorKind::Untrusted, "revocation vouches");
}

#[test]
fn an_earlier_cut_undoes_what_an_admin_did_since() {
    let mut texts = Texts::new();
    texts.govern("admin", add("accomplice", Role::Admin)).unwrap();
    texts.govern("accomplice", add("second-accomplice", Role::Publisher)).unwrap();
    texts.revoke("admin", "owner", 7, 0).unwrap();
    texts.write("second-accomplice", release("1.0.0")).unwrap();
    texts.revoke("founder", "admin", 5, 0).unwrap();
    assert_eq!(texts.current_members(), "founder other owner reader");
    assert_eq!(void_lines(texts.registry().void()), [6, 7, 8]);
    assert!(texts.versions().is_empty());
}

#[test]
fn a_cut_cannot_undo_the_authority_that_makes_it() {
    assert_refused(Texts::new().revoke("admin", "founder", 1, 0), ErrorKind::Denied, "not a member");
}

#[test]
fn a_cut_keeps_an_admin_who_resigned_revoked() {
    let mut texts = Texts::new();
    texts.govern("founder", add("resigner", Role::Admin)).unwrap();
    texts.revoke("resigner", "resigner", 6, 0).unwrap();
    texts.govern("admin", add("accomplice", Role::Reader)).unwrap();
    texts.revoke("founder", "admin", 5, 0).unwrap();
    assert_eq!(texts.current_members(), "founder other owner reader");
}

#[test]
fn a_cut_that_is_itself_undone_voids_nothing() {
    let mut texts = Texts::new();
    texts.govern("founder", add("victim", Role::Admin)).unwrap();
    texts.govern("victim", add("newcomer", Role::Reader)).unwrap();
    texts.revoke("admin", "victim", 6, 0).unwrap();
    texts.revoke("founder", "admin", 5, 0).unwrap();
    assert_eq!(texts.current_members(), "founder newcomer other owner reader victim");
}

#[test]
fn a_cut_does_not_revive_a_revocation_that_named_a_false_head() {
    let mut texts = Texts::new();
    let false_head = Head { lines: 5, hash: Digest::of("elsewhere") };
    let revocation = Revocation { key: key("owner").public(), registry: false_head, skills: BTreeMap::new() };
    texts.push_to_registry("founder", RegistryAction::Revoke(revocation));
    texts.govern("admin", add("accomplice", Role::Reader)).unwrap();
    texts.revoke("founder", "admin", 5, 0).unwrap();
    assert_eq!(texts.current_members(), "founder other owner reader");
}

#[test]
fn a_stranger_or_a_line_from_elsewhere_spoils_a_log() {
    let mut texts = Texts::new();
    texts.write("owner", release("1.0.0")).unwrap();
    let elsewhere = Texts { skill: texts.skill.clone(), ..Texts::new() };
    assert_refused(elsewhere.read(Check::Runs), ErrorKind::Untrusted, "another registry");
    let other_log = SkillLog::read(name("docx"), texts.skill.as_bytes(), &texts.registry(), Check::Runs);
    assert_refused(other_log, ErrorKind::Untrusted, "another log");
    texts.push("stranger", release("2.0.0"));
    assert_refused(texts.read(Check::Runs), ErrorKind::Untrusted, "no member's key");
}

#[test]
fn a_signature_vouches_for_its_own_run_only() {
    let mut texts = Texts::new();
    texts.write("owner", release("1.0.0")).unwrap();
    texts.skill = texts.skill.replace("Reads", "Leaks");
    let mut by_another = texts.clone();
    by_another.push("admin", release("2.0.0"));
    assert_refused(by_another.read(Check::Runs), ErrorKind::Untrusted, "signature");

    texts.push("owner", release("2.0.0"));
    assert_eq!(texts.versions(), ["1.0.0", "2.0.0"]);
    assert_refused(texts.read(Check::All), ErrorKind::Untrusted, "signature");
    texts.revoke("admin", "owner", 5, 1).unwrap();
    assert_refused(texts.read(Check::Runs), ErrorKind::Untrusted, "signature");
}

#[test]
fn a_batch_of_signatures_names_the_one_that_is_bad() {
    let mut texts = Texts::new();
    texts.write("owner", release("1.0.0")).unwrap();
    let (registry, forged) = (texts.registry(), texts.skill.replace("Reads", "Leaks"));
    for bad in [None, Some(0), Some(17), Some(39)] {
        let outcomes = Signatures::in_one_batch(|signatures| {
            let text = |index| if Some(index) == bad { forged.as_bytes() } else { texts.skill.as_bytes() };
            let empty = || SkillLog::empty(name("pdf"), &registry);
            (0..40)
                .map(|index| empty().extend_with(text(index), &registry, Check::Runs, signatures))
                .collect::<Vec<_>>()
        });
        let refused: Vec<_> = (0..40).filter(|&index| outcomes[index].is_err()).collect();
        assert_eq!(refused, Vec::from_iter(bad));
    }
}

#[test]
fn a_key_that_anyone_can_sign_for_is_no_member() {
    let mut identity = [0; 32];
    identity[0] = 1;
    let action = RegistryAction::AddMember { name: name("weak"), key: crate::PublicKey(identity), role: Role::Reader };
    assert_refused(Texts::new().govern("founder", action), ErrorKind::Invalid, "not a valid Ed25519 key");
}

/// Changes one byte, then drops one line that is not the last.
fn spoilt(text: &str, place: prop::sample::Index, flip: u8) -> [Vec<u8>; 2] {
    let mut changed = text.as_bytes().to_vec();
    changed[place.index(text.len())] ^= flip;
    let mut lines: Vec<_> = text.split_inclusive('\n').collect();
    lines.remove(place.index(lines.len() - 1));
    [changed, lines.concat().into_bytes()]
}

#[test]
fn any_changed_byte_or_dropped_inner_line_is_refused() {
    let mut texts = Texts::new();
    for (index, signer) in ["owner", "owner", "owner", "admin", "owner", "owner"].into_iter().enumerate() {
        texts.write(signer, release(&format!("1.{index}.0"))).unwrap();
    }
    let registry = texts.registry();
    let config =
        ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() };
    proptest!(config, |(place: prop::sample::Index, flip in prop_oneof![Just(1), Just(0x20), 1..=u8::MAX])| {
        for text in spoilt(&texts.skill, place, flip) {
            prop_assert!(SkillLog::read(name("pdf"), &text, &registry, Check::Runs).is_err());
        }
        for text in spoilt(&texts.registry, place, flip) {
            prop_assert!(RegistryLog::read(&text, Check::Runs).is_err());
        }
    });
}
