//! The disk, the server and a static checkout give the same answers.

use skillpkg_format::log::Head;
use skillpkg_format::{Digest, ErrorKind};
use skillpkg_registry::remote::{LogQuery, LogTail, Remote};
use skillpkg_registry::store::Store;

use super::registry::{Registry, fetch, foreseen, name, noise, query};
use crate::support::Server;

fn for_each_remote(registry: &Registry, check: impl Fn(&dyn Remote)) {
    let (server, files) = (registry.serve(), Server::static_files(&registry.checkout()));
    check(&Store::open(registry.store.path()).unwrap());
    check(&server.remote());
    check(&files.remote());
}

#[test]
fn a_closure_follows_every_release_through_known_logs_and_cycles() {
    let registry = Registry::new();
    registry.publish(&["top@1.0.0 old", "old@1.0.0", "new@1.0.0 top absent", "unrelated@1.0.0"]);
    registry.publish(&["top@2.0.0 new"]);
    let snapshot = registry.store.snapshot().unwrap();
    for_each_remote(&registry, |remote| {
        let mut asked = query(&["top"]);
        assert_eq!(fetch(remote, &asked, &[]).unwrap().news().len(), 1);
        asked.closure = true;
        asked.skills.insert(name("top"), registry.log("top").head());
        let whole = |skill| (name(skill), LogTail::Whole(snapshot.skill_log(&name(skill)).unwrap()));
        assert_eq!(fetch(remote, &asked, &[]).unwrap().news(), ["absent", "new", "old"].map(whole));
    });
}

#[test]
fn a_log_is_cut_only_at_a_head_that_it_holds() {
    let registry = Registry::new();
    let first = registry.publish(&["tool@1.0.0"]).skills[&name("tool")].clone();
    let head = registry.log("tool").head().unwrap();
    let second = registry.publish(&["tool@1.1.0"]).skills[&name("tool")].clone();
    let (past, whole) = (LogTail::Past(second.clone().into()), LogTail::Whole((first + &second).into()));
    for_each_remote(&registry, |remote| {
        for (head, expected) in [
            (head, &past),
            (Head { hash: Digest::of("other"), ..head }, &whole),
            (Head { lines: 0, ..head }, &whole),
            (Head { lines: usize::MAX, ..head }, &whole),
        ] {
            let skills = [(name("tool"), Some(head))].into();
            let asked = LogQuery { registry: Some(registry.members().head()), skills, ..LogQuery::default() };
            let got = fetch(remote, &asked, &[]).unwrap();
            assert_eq!(got.news(), [(name("tool"), expected.clone())]);
            assert_eq!(got.updates[0].registry, LogTail::Past("".into()));
        }
    });
}

#[test]
fn tarballs_of_every_size_arrive_once_before_and_after_git_repacks() {
    let registry = Registry::new();
    let server = registry.serve();
    let mut digests = Vec::new();
    for (index, size) in [10, 300 << 10, 5 << 20].into_iter().enumerate() {
        let submission = registry.sign(&registry.admin, &[&format!("tool{index}@1.0.0")], &noise(size));
        server.remote().submit(&submission).unwrap();
        digests.extend(submission.packages.into_keys());
    }
    digests.sort();
    assert_eq!(registry.git(&["ls-tree", "-r", "main", "packages"]).lines().count(), digests.len());
    let asked = [&digests[..], &[Digest::of("absent")], &digests].concat();
    let check = |remote: &dyn Remote| assert_eq!(fetch(remote, &query(&[]), &asked).unwrap().digests(), digests);
    for_each_remote(&registry, check);
    registry.git(&["gc", "--quiet", "--prune=now"]);
    check(&server.remote());
    registry.publish(&["later@1.0.0"]);
    assert_eq!(server.remote().names().unwrap().unwrap(), ["later", "tool0", "tool1", "tool2"].map(name));
    registry.fsck();
}

#[test]
fn a_server_foresees_only_small_tarballs_that_are_new_to_the_asker() {
    let registry = Registry::new();
    let digest_of = |spec: &str, size| {
        let submission = registry.sign(&registry.admin, &[spec], &noise(size));
        registry.store.submit(&submission).unwrap();
        submission.packages.into_keys().next().unwrap()
    };
    let (first, base) = (digest_of("top@1.0.0 large absent", 0), digest_of("base@1.0.0 top", 0));
    let seen = registry.log("top").head();
    let (second, large) = (digest_of("top@2.0.0", 0), digest_of("large@1.0.0 base", 2 << 20));
    let server = registry.serve();
    for (head, to_install, mut expected) in [
        (None, "top@^1", vec![first, base]),
        (None, "top", vec![second]),
        (None, "top@^3", vec![]),
        (seen, "top@^1", vec![base]),
        (seen, "top", vec![second]),
    ] {
        let asked = LogQuery { skills: [(name("top"), head)].into(), closure: true, ..LogQuery::default() };
        expected.sort();
        assert_eq!(
            foreseen(&server.remote(), asked, to_install, &[first, second, base, large]),
            expected,
            "{to_install}"
        );
    }
}

#[test]
fn a_static_server_that_hangs_up_on_long_bodies_is_still_recognised() {
    let registry = Registry::new();
    let files = Server::static_files(&registry.checkout());
    assert_eq!(files.remote().names().unwrap(), None);
    let error = files.remote().submit(&registry.sign(&registry.admin, &["tool@1.0.0"], &noise(5 << 20))).unwrap_err();
    assert!(error.kind == ErrorKind::Denied && error.message.contains("read-only"), "{error}");
}
