//! The tarball checker. The input is a tar archive, which gets right checksums and a gzip wrapper here.

#![no_main]

use std::collections::BTreeSet;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path};

use flate2::Compression;
use flate2::write::GzEncoder;
use skillpkg_format::tarball::{self, FileRecord};
use skillpkg_format::{Digest, ErrorKind};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let archive = with_checksums(input);
    let mut encoder = GzEncoder::new(Vec::new(), Compression::none());
    encoder.write_all(&archive).unwrap();
    let packed = encoder.finish().unwrap();

    let files = match tarball::inspect(&packed[..]) {
        Ok(contents) => contents.files,
        Err(error) => return assert_eq!(error.kind, ErrorKind::Invalid, "{error}"),
    };
    assert_eq!(files, as_the_tar_crate_reads(&archive), "two readers disagree");
    assert_eq!(files.iter().map(|it| it.path.to_ascii_lowercase()).collect::<BTreeSet<_>>().len(), files.len());
    for file in &files {
        let is_plain = |part| matches!(part, Component::Normal(name) if !name.eq_ignore_ascii_case(".git"));
        assert!(Path::new(&file.path).components().all(is_plain), "`{}` was let through", file.path);
    }

    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path().join("skill");
    assert_eq!(tarball::unpack(&packed[..], &folder).unwrap().files, files);
    for file in &files {
        let path = folder.join(&file.path);
        let executable = fs_err::symlink_metadata(&path).unwrap().permissions().mode() & 0o100 != 0;
        assert_eq!((Digest::of(fs_err::read(&path).unwrap()), executable), (file.digest, file.executable));
    }
    assert_eq!(fs_err::read_dir(scratch.path()).unwrap().count(), 1);
});

fn with_checksums(input: &[u8]) -> Vec<u8> {
    let mut archive = input.to_vec();
    for block in archive.as_chunks_mut::<512>().0.iter_mut().filter(|block| block[257..].starts_with(b"ustar")) {
        let mut header = tar::Header::from_byte_slice(block).clone();
        header.set_cksum();
        *block = *header.as_bytes();
    }
    archive
}

fn as_the_tar_crate_reads(archive: &[u8]) -> Vec<FileRecord> {
    let mut files = Vec::new();
    for entry in tar::Archive::new(archive).entries().unwrap() {
        let entry = entry.unwrap();
        assert!(entry.header().entry_type().is_file());
        let path = String::from_utf8(entry.path_bytes().into_owned()).unwrap();
        let executable = entry.header().mode().unwrap() & 0o100 != 0;
        let (digest, size) = Digest::of_reader(entry).unwrap();
        files.push(FileRecord { path, size, executable, digest });
    }
    files.sort_by(|a, b| a.path.cmp(&b.path));
    files
}
