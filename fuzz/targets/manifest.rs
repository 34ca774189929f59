//! Front matter and manifests. The input is the files of [`FILES`] in order, with a line `%%` between two.

#![no_main]

use std::path::Path;

use skillpkg_format::skill::Skill;
use skillpkg_format::{Error, Result, Silent, Version, tarball};

const FILES: [&str; 6] = ["SKILL.md", "skill.json", "skill.toml", "manifest.json", "requirements.txt", "other.json"];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let text = String::from_utf8_lossy(input).replace(['\r', '\0', '\u{feff}'], "");
    let files: Vec<_> = FILES.into_iter().zip(text.split("%%\n")).filter(|(_, text)| !text.is_empty()).collect();
    let scratch = tempfile::tempdir().unwrap();
    let folder = &scratch.path().join("skill");
    fs_err::create_dir(folder).unwrap();
    let saved_as = |encode: fn(&str) -> Vec<u8>| {
        files.iter().for_each(|(name, text)| fs_err::write(folder.join(name), encode(text)).unwrap());
        read(folder)
    };

    let on_windows = saved_as(|text| {
        format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect()
    });
    let clean = saved_as(|text| text.into());
    let manifest = |read: &Result<Skill>| read.as_ref().ok().map(|skill| skill.manifest.clone());
    assert_eq!(manifest(&clean), manifest(&on_windows), "how a file is saved changes what it says");
    match clean {
        Ok(skill) => {
            survives_packing(&skill);
            takes_another_version(&skill);
        }
        Err(error) => points_into_a_file(&error),
    }
});

fn read(folder: &Path) -> Result<Skill> {
    Skill::read(folder, folder, None, &Silent)
}

fn survives_packing(skill: &Skill) {
    assert!(skill.manifest.description.chars().count() <= tarball::MAX_DESCRIPTION_CHARS);
    let mut bytes = Vec::new();
    let packed = tarball::pack(skill, &mut bytes).unwrap();
    let (contents, interface) = tarball::describe(&bytes[..]).unwrap();
    assert_eq!((&contents.manifest, interface), (&skill.manifest, skill.interface().unwrap()));

    let release = packed.release(&skill.name, skill.manifest.version.clone().unwrap_or(Version::new(1, 0, 0)));
    let stored = serde_json::from_str(&serde_json::to_string(&release).unwrap()).unwrap();
    contents.check_release(&skill.name, &stored).unwrap();
}

fn takes_another_version(skill: &Skill) {
    let version = Version::new(7, 8, 9);
    let Ok(rewritten) = skill.with_version(&version) else { return };
    rewritten.iter().for_each(|(path, bytes)| fs_err::write(path, bytes).unwrap());
    let after = read(&skill.folder).unwrap();
    assert_eq!(after.manifest.version, skill.manifest.version.as_ref().map(|_| version));
    assert_eq!((&after.name, &after.manifest.dependencies), (&skill.name, &skill.manifest.dependencies));
}

fn points_into_a_file(error: &Error) {
    if !error.details.is_empty() {
        return error.details.iter().for_each(points_into_a_file);
    }
    let path = error.path.as_ref().unwrap_or_else(|| panic!("no file is named: {error}"));
    if let Some(line) = error.line {
        assert!((1..=fs_err::read_to_string(path).unwrap().split('\n').count()).contains(&line), "{error}");
    }
}
