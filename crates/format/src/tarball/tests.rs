use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use flate2::Compression;
use flate2::write::GzEncoder;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tar::{EntryType, Header};

use super::*;
use crate::skill::tests::{Scratch, assert_says, md};
use crate::{ErrorKind, Kind, Range, Version};

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// A tar entry, with whatever `tamper` does to its header.
fn entry(name: impl AsRef<[u8]>, body: &[u8], tamper: impl FnOnce(&mut Header)) -> Vec<u8> {
    let mut header = Header::new_ustar();
    header.as_old_mut().name[..name.as_ref().len()].copy_from_slice(name.as_ref());
    header.set_size(body.len() as u64);
    header.set_mode(0o644);
    tamper(&mut header);
    header.set_cksum();
    let mut bytes = [header.as_bytes(), body].concat();
    bytes.resize(bytes.len().next_multiple_of(512), 0);
    bytes
}

fn files(names: &[&str]) -> Vec<u8> {
    names.iter().flat_map(|name| entry(name, b"", |_| {})).collect()
}

fn typed(kind: EntryType, body: &[u8]) -> Vec<u8> {
    entry("odd", body, |header| header.set_entry_type(kind))
}

fn long(name: &str) -> Vec<u8> {
    [typed(EntryType::GNULongName, format!("{name}\0").as_bytes()), files(&[&name[..100]])].concat()
}

/// A sound skill with `entries` added.
fn archive(entries: &[u8]) -> Vec<u8> {
    [&entry("SKILL.md", md("s").as_bytes(), |_| {}), entries, &[0; 1024]].concat()
}

#[track_caller]
fn assert_refused(tarball: &[u8], words: &str) {
    let scratch = Scratch::of(&[]);
    let error = unpack(tarball, &scratch.path("dest")).unwrap_err();
    assert_says(&error.to_string(), words);
    assert_eq!((error.kind, &inspect(tarball).unwrap_err()), (ErrorKind::Invalid, &error));
    assert_eq!(fs_err::read_dir(scratch.path("")).unwrap().count(), 0);
}

#[test]
fn hostile_entries_are_refused_and_leave_nothing() {
    inspect(&gzip(&archive(&[files(&["a/b", "a/c"]), long(&"d".repeat(101))].concat()))[..]).unwrap();
    let mut wrong_sum = files(&["a"]);
    wrong_sum[0] = b'b';
    let binary_size = [0x80, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
    for (entries, words) in [
        (files(&["../a"]), "outside"),
        (files(&["/a"]), "outside"),
        (entry("a", b"", |header| header.as_ustar_mut().unwrap().prefix[..2].fill(b'.')), "outside"),
        (files(&["./a"]), "empty or `.`"),
        (files(&["a/"]), "empty or `.`"),
        (files(&["a\\b"]), "backslash"),
        (files(&["a\x1b[2J"]), "`a\\u{1b}[2J` has a backslash or a control"),
        (entry(b"\xff", b"", |_| {}), "not UTF-8"),
        (files(&["a/.GIT/config"]), "read as `.git`"),
        (files(&[".g\u{200c}it/config"]), "read as `.git`"),
        (files(&["SKILL.md"]), "twice"),
        (files(&["a", "a/b"]), "both a file and a folder"),
        (files(&["a/b", "a"]), "both a file and a folder"),
        (files(&["skill.md"]), "collide"),
        (files(&["Docs/a", "docs/b"]), "`Docs` and `docs` collide"),
        (files(&["caf\u{e9}", "CAFE\u{301}"]), "collide"),
        (files(&["maße", "MASSE"]), "collide"),
        (files(&[&("a/".repeat(32) + "a")]), "more than 32 deep"),
        (long(&"a".repeat(256)), "longer than 255"),
        (long(&"a".repeat(1025)), "longer than 1024"),
        ([typed(EntryType::GNULongName, b"short\0"), files(&["short"])].concat(), "malformed long name"),
        ([&long(&"a".repeat(101))[..1024], &files(&["b"])].concat(), "two names"),
        (typed(EntryType::Symlink, b""), "a link"),
        (typed(EntryType::Link, b""), "a link"),
        (typed(EntryType::Directory, b""), "a folder"),
        (typed(EntryType::Fifo, b""), "special"),
        (typed(EntryType::GNUSparse, b""), "special"),
        (typed(EntryType::XHeader, b"10 size=9\n"), "pax"),
        (entry("a", b"", |header| header.set_mode(0o4755)), "special mode"),
        (entry("a", b"", |header| header.as_old_mut().size = binary_size), "octal"),
        (entry("a", b"", |header| header.as_ustar_mut().unwrap().magic = [0; 6]), "not plain ustar"),
        (entry("a", b"hidden", |header| header.set_size(1)), "between its files"),
        (entry("a", b"", |header| header.set_size(MAX_UNPACKED_BYTES)), "past 256 MiB"),
        (entry("a", b"", |header| header.set_size(1 << 20)), "cut short"),
        (wrong_sum, "checksum"),
        ([vec![0; 512], files(&["hidden"])].concat(), "after its end"),
        (vec![0; 1 << 20], "after its end"),
        (entry("skill.json", &vec![b' '; 2 << 20], |_| {}), "larger than 1 MiB"),
    ] {
        assert_refused(&gzip(&archive(&entries)), words);
    }
}

#[test]
fn a_damaged_stream_is_refused() {
    let sound = gzip(&archive(&[]));
    assert_refused(&[&sound[..], b"x"].concat(), "after its end");
    assert_refused(&[&sound[..], &sound].concat(), "after its end");
    assert_refused(&archive(&[]), "damaged");
    assert_refused(&gzip(&[files(&["inner/SKILL.md"]), vec![0; 1024]].concat()), "no manifest");
    (0..sound.len()).for_each(|length| assert_refused(&sound[..length], "the tarball is"));
    let mut wrong_crc = sound.clone();
    wrong_crc[sound.len() - 8] ^= 1;
    assert_refused(&wrong_crc, "damaged");
}

#[test]
fn floods_stop_at_the_limits() {
    let many =
        |count: usize| gzip(&archive(&(1..count).flat_map(|name| files(&[&name.to_string()])).collect::<Vec<_>>()));
    assert_eq!(inspect(&many(MAX_FILES)[..]).unwrap().files.len(), MAX_FILES);
    assert_says(&inspect(&many(MAX_FILES + 1)[..]).unwrap_err().message, "more than 10000 files");

    let deep: Vec<_> = (0..700).flat_map(|name| files(&[&format!("{name}{}", "/a".repeat(31))])).collect();
    assert_says(&inspect(&gzip(&archive(&deep))[..]).unwrap_err().message, "more than 20000 folders");

    // Stored blocks of deflate, 64 KiB each, which never end.
    let block = |bytes: &[u8]| {
        [&[0][..], &(bytes.len() as u16).to_le_bytes(), &(!(bytes.len() as u16)).to_le_bytes(), bytes].concat()
    };
    let start = [&gzip(b"")[..10], &block(&entry("a", b"", |header| header.set_size(200 << 20)))].concat();
    struct Cycle(io::Cursor<Vec<u8>>);
    impl Read for Cycle {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0.set_position(self.0.position() % self.0.get_ref().len() as u64);
            self.0.read(buffer)
        }
    }
    let endless = Read::chain(&start[..], Cycle(io::Cursor::new(block(&[7; 0xffff]))));
    assert_says(&inspect(endless).unwrap_err().message, "larger than 100 MiB");
}

#[test]
fn a_folder_that_exists_is_left_alone() {
    let scratch = Scratch::of(&[("dest/mine", "kept")]);
    unpack(&gzip(&archive(&[]))[..], &scratch.path("dest")).unwrap_err();
    assert_eq!(fs_err::read(scratch.path("dest/mine")).unwrap(), b"kept");
}

#[test]
fn a_file_that_changes_size_is_not_packed() {
    for later in ["", "longer"] {
        let scratch = Scratch::of(&[("SKILL.md", &md("s")), ("a", "one")]);
        let skill = scratch.skill();
        scratch.write("a", later);
        assert_says(&pack(&skill, io::sink()).unwrap_err().message, "changed while it was read");
    }
}

#[test]
fn a_long_path_uses_the_ustar_prefix_where_it_fits() {
    for (folder, name, blocks) in [(155, 100, 1), (156, 100, 3), (155, 101, 3), (1, 99, 1)] {
        let (path, mut bytes) = (format!("{}/{}", "d".repeat(folder), "f".repeat(name)), Vec::new());
        header::write(&mut bytes, &path, header::Stat { size: 0, executable: false }).unwrap();
        assert_eq!((bytes.len() / 512, header::read(&mut &bytes[..]).unwrap().unwrap().0), (blocks, path));
    }
}

#[test]
fn the_files_hash_follows_its_definition() {
    let record =
        |path: &str, executable| FileRecord { path: path.into(), size: 0, executable, digest: Digest([7; 32]) };
    let defined = [&b"skillpkg files v1\0a\0x"[..], &[7; 32], b"b\0-", &[7; 32]].concat();
    assert_eq!(files_hash(&[record("b", false), record("a", true)]), Digest::of(defined));
}

#[test]
fn contents_must_agree_with_their_release() {
    let skill = Scratch::of(&[("skill.json", r#"{"name": "own", "version": "1.0.0", "dependencies": ["b"]}"#)]);
    let packed = pack(&skill.skill(), io::sink()).unwrap();
    let [own, other]: [Name; 2] = ["own", "other"].map(|name| name.parse().unwrap());
    let release = |name| packed.release(name, Version::new(1, 0, 0));
    packed.contents.check_release(&own, &release(&own)).unwrap();
    packed.contents.check_release(&other, &release(&other)).unwrap();
    for (name, release, words) in [
        (&other, release(&own), "the name `own`"),
        (&own, Release { files: Digest::of(""), ..release(&own) }, "other files"),
        (&own, Release { version: Version::new(2, 0, 0), ..release(&own) }, "the version `1.0.0`"),
        (&own, Release { kind: Kind::Library, ..release(&own) }, "the kind `function`"),
        (
            &own,
            Release {
                python: crate::lock::PythonNeeds { version: None, packages: vec!["extra".into()] },
                ..release(&own)
            },
            "other Python requirements",
        ),
        (&own, Release { dependencies: [(other.clone(), Range::any())].into(), ..release(&own) }, "other dependencies"),
    ] {
        let error = packed.contents.check_release(name, &release).unwrap_err();
        assert_eq!(error.kind, ErrorKind::Untrusted);
        assert_says(&error.message, words);
    }
}

fn folders() -> impl Strategy<Value = BTreeMap<String, (usize, bool)>> {
    let size = prop_oneof![0..3usize, 510..515usize, 0..300_000usize];
    prop::collection::btree_map("(d[a-c 图-]{0,50}/){0,5}f[a-c._图]{0,70}", (size, any::<bool>()), 0..8)
}

proptest! {
    #![proptest_config(Config { cases: 32, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_folder_comes_back_byte_for_byte_from_us_and_from_tar(files in folders()) {
        let content = |path: &str, size| path.repeat(size / path.len() + 1).as_bytes()[..size].to_vec();
        let packs = [0o644, 0o660].map(|mode| {
            let scratch = Scratch::of(&[("SKILL.md", &md("s"))]);
            for (path, &(size, executable)) in &files {
                scratch.write(path, content(path, size));
                let mode = PermissionsExt::from_mode(if executable { mode | 0o100 } else { mode });
                fs_err::set_permissions(scratch.path(path), mode).unwrap();
            }
            let mut bytes = Vec::new();
            let packed = pack(&scratch.skill(), &mut bytes).unwrap();
            (scratch, bytes, packed)
        });
        let (scratch, bytes, packed) = &packs[0];
        assert!(*bytes == packs[1].1);
        assert_eq!((packed.digest, packed.size), (Digest::of(bytes), bytes.len() as u64));
        assert_eq!(unpack(&bytes[..], &scratch.path("../ours")).unwrap().files, packed.contents.files);
        assert_eq!(scratch.skill().copy_to(&scratch.path("../copy")).unwrap().files, packed.contents.files);
        scratch.write("../s.tar.gz", bytes);
        fs_err::create_dir(scratch.path("../tars")).unwrap();
        let tar = Command::new("tar").args(["-xzf", "../s.tar.gz"]).current_dir(scratch.path("../tars")).status();
        assert!(tar.unwrap().success());
        for folder in ["../ours", "../copy", "../tars"] {
            assert_eq!(scratch.discover(folder).0.skills[0].files.len(), files.len() + 1);
            for (path, &(size, executable)) in &files {
                let written = scratch.path(folder).join(path);
                assert!(fs_err::read(&written).unwrap() == content(path, size), "{path}");
                assert_eq!(fs_err::metadata(&written).unwrap().permissions().mode() & 0o100 != 0, executable);
            }
        }
    }
}
