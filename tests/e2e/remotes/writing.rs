//! What a store takes and refuses, on disk and through the server alike.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread;
use std::time::UNIX_EPOCH;

use jiff::Timestamp;
use skillpkg_format::log::{RegistryAction, RegistryLog, Revocation, Role, SkillAction};
use skillpkg_format::{Digest, ErrorKind, SecretKey};
use skillpkg_registry::remote::{Remote, Submission, Tarball};
use skillpkg_registry::store::Store;
use skillpkg_registry::wire;

use super::registry::{Registry, name, pack};

#[test]
fn init_takes_only_a_new_or_empty_folder_and_one_racer_wins() {
    let scratch = tempfile::tempdir().unwrap();
    let first_line = || RegistryLog::first_line(name("admin"), None, &SecretKey::generate(), Timestamp::now());
    let init = |path: &str| Store::init(&scratch.path().join(path), &first_line()).err().map(|error| error.kind);
    fs_err::create_dir(scratch.path().join("empty")).unwrap();
    fs_err::write(scratch.path().join("file"), "kept").unwrap();
    assert_eq!([init("empty"), init("new/deep")], [None; 2]);
    assert_eq!([init("file"), init("new")], [Some(ErrorKind::Invalid); 2]);
    let outcomes = thread::scope(|scope| [(); 8].map(|()| scope.spawn(|| init("raced"))).map(|it| it.join().unwrap()));
    assert_eq!(outcomes.iter().filter(|&&kind| kind == Some(ErrorKind::Raced)).count(), 7);
    assert!(outcomes.contains(&None));
    assert_eq!(fs_err::read_dir(scratch.path()).unwrap().count(), 4);
}

#[test]
fn many_skills_make_one_commit_and_one_pack() {
    let registry = Registry::new();
    let specs: Vec<_> = (0..60).map(|index| format!("tool{index}@1.0.0")).collect();
    registry.publish(&specs.iter().map(String::as_str).collect::<Vec<_>>());
    assert_eq!(registry.git(&["log", "--format=%s"]), "Publish 60 releases\nStart the registry\n");
    assert!(registry.git(&["count-objects", "-v"]).contains("\npacks: 1\n"));
    assert_eq!(registry.store.names().unwrap().unwrap().len(), 60);
    registry.fsck();
}

#[test]
fn racing_writers_of_different_skills_all_land_and_of_one_skill_only_one() {
    let registry = Registry::new();
    let server = registry.serve();
    let race = |spec: fn(usize) -> String| -> Vec<_> {
        let signed: Vec<_> = (0..12).map(|index| registry.sign(&registry.admin, &[&spec(index)], b"")).collect();
        let write = |index, submission| match index % 2 {
            0 => Store::open(registry.store.path())?.submit(submission),
            _ => server.remote().submit(submission),
        };
        thread::scope(|scope| {
            let start = |(index, submission)| scope.spawn(move || write(index, submission));
            let writers: Vec<_> = signed.iter().enumerate().map(start).collect();
            writers.into_iter().filter_map(|writer| writer.join().unwrap().err()).map(|error| error.kind).collect()
        })
    };
    assert_eq!(race(|index| format!("tool{index}@1.0.0")), []);
    assert_eq!(race(|index| format!("shared@1.0.{index}")), [ErrorKind::Raced; 11]);
    assert_eq!(registry.store.names().unwrap().unwrap().len(), 13);
    assert_eq!(registry.commits(), 14);
    registry.fsck();
}

#[test]
fn a_repeat_succeeds_only_if_all_of_it_has_landed() {
    let registry = Registry::new();
    let server = registry.serve();
    let mut submission = registry.publish(&["one@1.0.0", "two@1.0.0"]);
    registry.publish(&["one@1.1.0"]);
    server.remote().submit(&submission).unwrap();
    submission.skills.extend(registry.sign(&registry.admin, &["three@1.0.0"], b"").skills);
    assert_eq!(server.remote().submit(&submission).unwrap_err().kind, ErrorKind::Raced);
    assert_eq!(registry.commits(), 3);
}

#[test]
fn a_ref_lock_left_by_a_killed_writer_is_cleared() {
    let registry = Registry::new();
    let lock = fs_err::File::create(registry.store.path().join("refs/heads/main.lock")).unwrap();
    lock.file().set_modified(UNIX_EPOCH).unwrap();
    registry.publish(&["tool@1.0.0"]);
    assert_eq!(registry.commits(), 2);
}

#[test]
fn bad_submissions_are_refused_alike_and_write_nothing() {
    let registry = Registry::new();
    let (admin, publisher, stranger) = (&registry.admin, SecretKey::generate(), SecretKey::generate());
    let members = |action| {
        let (log, line) = registry.members().append(action, admin, Timestamp::now()).unwrap();
        (log, Submission { registry: line, ..Submission::default() })
    };
    let add =
        |key: &SecretKey, who| RegistryAction::AddMember { name: name(who), key: key.public(), role: Role::Publisher };
    registry.store.submit(&members(add(&publisher, "publisher")).1).unwrap();
    registry.publish(&["owned@1.0.0"]);

    let good = registry.sign(admin, &["tool@1.0.0"], b"");
    let (_, release, tarball) = pack("tool@1.0.0", b"");
    let edited = |edit: &dyn Fn(&mut Submission)| {
        let mut submission = good.clone();
        edit(&mut submission);
        submission
    };
    let swapped =
        |bytes: Vec<u8>| edited(&|it| drop(it.packages.insert(release.digest, Tarball::Memory(bytes.clone().into()))));
    // Truly signed, for a tarball that is not what the entry describes.
    let released = |bytes: Vec<u8>| {
        let (mut release, digest) = (release.clone(), Digest::of(&bytes));
        (release.digest, release.size) = (digest, bytes.len() as u64);
        let signed =
            registry.log("tool").append(SkillAction::Release(release), admin, Timestamp::now(), &registry.members());
        let packages = [(digest, Tarball::Memory(bytes.into()))].into();
        Submission { skills: [(name("tool"), signed.unwrap().1)].into(), packages, ..Submission::default() }
    };
    let by_stranger = {
        let (imagined, _) = members(add(&stranger, "stranger"));
        let signed =
            registry.log("tool").append(SkillAction::Release(release.clone()), &stranger, Timestamp::now(), &imagined);
        Submission { skills: [(name("tool"), signed.unwrap().1)].into(), ..good.clone() }
    };
    let by_non_owner = {
        // Signed as if its key were an admin's, though the submission adds it as a publisher.
        let owners = SkillAction::Owners { keys: vec![publisher.public()] };
        let as_admin = RegistryAction::AddMember { name: name("deputy"), key: stranger.public(), role: Role::Admin };
        let line = registry.log("owned").append(owners, &stranger, Timestamp::now(), &members(as_admin).0).unwrap().1;
        Submission { skills: [(name("owned"), line)].into(), ..members(add(&stranger, "deputy")).1 }
    };
    let false_revocation = {
        let (head, skills) = (registry.members().head(), [(name("owned"), registry.members().head())].into());
        members(RegistryAction::Revoke(Revocation { key: publisher.public(), registry: head, skills })).1
    };
    let line = &good.skills[&name("tool")];
    let with_line = |skill, line: &str| Submission { skills: [(name(skill), line.to_owned())].into(), ..good.clone() };

    let server = registry.serve();
    let before = registry.git(&["count-objects", "-v"]);
    for (submission, words) in [
        (by_stranger, "not a member"),
        (by_non_owner, "is owned by `admin`"),
        (false_revocation, "not in the log of `owned`"),
        (with_line("tool", &line.replace("1.0.0", "1.0.1")), "signature does not match"),
        (with_line("tool", line.trim_end()), "middle of a line"),
        (with_line("other", line), "another log"),
        (Registry::new().publish(&["tool@1.0.0"]), "another registry"),
        (edited(&|it| it.packages.clear()), "lacks the tarball"),
        (edited(&|it| it.skills.clear()), "no line"),
        (edited(&|it| drop(it.packages.insert(Digest::of("x"), Tarball::Memory("x".into())))), "no line"),
        (swapped(vec![0; 5 << 20]), "but its entry says"),
        (swapped(vec![0; tarball.len()]), "digest"),
        (released(b"not a tarball".to_vec()), "`tool@1.0.0`"),
        (released(pack("other@1.0.0", b"").2), "`tool@1.0.0`"),
    ] {
        let on_disk = registry.store.submit(&submission).expect_err(words);
        assert!(on_disk.to_string().contains(words), "expected {words}: {on_disk}");
        let through_server = server.remote().submit(&submission).expect_err(words);
        assert!(through_server.to_string().contains(words), "expected {words}: {through_server}");
        assert_eq!((through_server.kind, &through_server.hint), (on_disk.kind, &on_disk.hint), "{on_disk}");
    }
    assert_eq!(registry.git(&["count-objects", "-v"]), before);
    server.remote().submit(&good).unwrap();
}

#[test]
fn a_submission_cut_anywhere_stores_nothing() {
    let registry = Registry::new();
    let server = registry.serve();
    let (length, mut encoder) = wire::encode_submission(&registry.sign(&registry.admin, &["tool@1.0.0"], b"")).unwrap();
    let mut stream = Vec::new();
    assert_eq!(encoder.read_to_end(&mut stream).unwrap() as u64, length);
    for cut in (0..stream.len()).rev().step_by(7) {
        let mut connection = TcpStream::connect(server.address()).unwrap();
        let head = format!("POST /{} HTTP/1.0\r\nContent-Length: {cut}\r\n\r\n", wire::SUBMIT_PATH);
        connection.write_all(&[head.as_bytes(), &stream[..cut]].concat()).unwrap();
        let mut reply = String::new();
        connection.read_to_string(&mut reply).unwrap();
        assert!(reply.contains(" 400 ") && reply.contains("cut short"), "at {cut}: {reply}");
    }
    assert_eq!(registry.commits(), 1);
}
