//! Files as editors save them and people type them.

use super::{Scratch, assert_says, md, paths};
use crate::Version;
use crate::skill::Manifest;

const SKILL_MD: &str =
    "---\nname: maps\ndescription: |\n  Draws 地图.\n  Use when asked.\nmetadata:\n  version: 1.10\n---\n";
const JSON: &str = "{\n\"skill_id\": \"maps\",\n\"version\": 1.10,\n\"permissions\": [\"read\"],\n\"dependencies\": {\"skills\": [\"geo\"]},\n\"failure_modes\": [{\"error_code\": \"BUSY\", \"retryable\": true}]\n}\n";
const TOML: &str = "name = 'maps'\nversion = 1.10\ndescription = '''\nDraws\n地图.'''\n[dependencies]\npython = 3.10\n";
const REQUIREMENTS: &str = "rich >=13 # colour\nsix==1 \\\n  --hash=sha256:0\n";

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

/// The manifest of a skill with this file, less what keeps the file's own spelling.
fn read(file: &str, bytes: impl AsRef<[u8]>) -> Manifest {
    let scratch = Scratch::of(&[]);
    if file.eq_ignore_ascii_case("requirements.txt") {
        scratch.write("我的 skill/skill.json", JSON);
    }
    scratch.write(&format!("我的 skill/{file}"), bytes);
    Manifest { skill_md: None, data_file: None, front_matter: Default::default(), ..scratch.skill().manifest }
}

#[test]
fn each_file_reads_the_same_however_it_is_saved() {
    let ways: [fn(&str) -> Vec<u8>; 8] = [
        |text| format!("\u{feff}{text}").into(),
        |text| format!("\u{feff}\u{feff}{text}").into(),
        |text| text.replace('\n', "\r\n").into(),
        |text| text.replace('\n', "\r").into(),
        |text| format!("\n \t\n{text}\n\n").into(),
        |text| text.trim_end().into(),
        |text| utf16(&format!("\u{feff}{}", text.replace('\n', "\r\n")), u16::to_le_bytes),
        |text| utf16(&format!("\u{feff}{text}"), u16::to_be_bytes),
    ];
    let files = [
        ("SKILL.md", SKILL_MD),
        ("skill.json", JSON),
        ("manifest.json", JSON),
        ("skill.toml", TOML),
        ("requirements.txt", REQUIREMENTS),
    ];
    for (file, text) in files {
        for (number, way) in ways.iter().enumerate() {
            assert_eq!(read(&file.to_uppercase(), way(text)), read(file, text), "{file} {number}");
        }
    }
}

#[test]
fn letter_case_and_stray_spaces_change_nothing() {
    for (file, text, slips) in [
        ("SKILL.md", SKILL_MD, &["name:Name", "description:DESCRIPTION", "metadata:Metadata", "version:Version"][..]),
        ("SKILL.md", SKILL_MD, &["  version:\tversion", " maps:\tmaps \t", " maps:\u{a0}maps", "name:name "]),
        ("manifest.json", JSON, &["skill_id:Skill_ID", "version: Version ", "read: Read", "dependencies:Dependencies"]),
        ("skill.json", JSON, &["skills:Skills", "retryable:Retryable", "geo: Geo "]),
        ("skill.toml", TOML, &["version:Version", "dependencies:Dependencies", "python:PYTHON"]),
        ("requirements.txt", REQUIREMENTS, &["h >:h\u{a0}>", " #:\u{3000}#", "six:\tsix"]),
    ] {
        for (right, typed) in slips.iter().filter_map(|slip| slip.split_once(':')) {
            let manifest = Manifest { yaml_fault: None, ..read(file, text.replace(right, typed)) };
            assert_eq!(manifest, read(file, text), "{file}: {typed}");
        }
    }
    let scratch = Scratch::of(&[("SKILL.md", "---\r\nName: a\r\nVersion: 1.0\r\n---\r\n")]);
    let rewritten = scratch.skill().with_version(&Version::new(2, 0, 0)).unwrap();
    assert_eq!(rewritten[0].1, b"---\r\nName: a\r\nVersion: 2.0.0\r\n---\r\n");
}

#[test]
fn a_version_under_metadata_is_rewritten_in_a_data_manifest() {
    let stating = |version: &str| format!(r#"{{"name": "a", "metadata": {{"version": "{version}"}}}}"#);
    let scratch = Scratch::of(&[("skill.json", stating("1.0.0").as_str())]);
    let rewritten = scratch.skill().with_version(&Version::new(2, 0, 0)).unwrap();
    assert_eq!(rewritten[0].1, stating("2.0.0").as_bytes());
}

#[test]
fn what_cannot_be_read_names_its_line_and_the_fix() {
    let json = |line: &str| format!("{{\n\"name\": \"a\",\n{line}\n}}").into_bytes();
    for (file, bytes, line, hint) in [
        ("skill.json", json(r#""meta": {"tags": ["a",]}"#), 3, "delete the comma"),
        ("skill.json", json("// soon"), 3, "delete the comment"),
        ("skill.json", json("'level': 'safe'"), 3, "straight double quotes"),
        ("skill.json", json("\"说明\": “safe”"), 3, "straight double quotes"),
        ("skill.json", json("\"level\"：\"safe\""), 3, "ASCII punctuation"),
        ("skill.json", json(r#""entry": "src\main.py""#), 3, "write `/`"),
        ("skill.json", json("<<<<<<< HEAD"), 3, "keep one side"),
        ("SKILL.md", b"---\nname: a\ndescription: caf\xe9\n---\n".into(), 3, "as UTF-8"),
        ("SKILL.md", utf16(&md("a"), u16::to_le_bytes), 1, "as UTF-8"),
        ("SKILL.md", utf16(&md("a"), u16::to_be_bytes), 1, "as UTF-8"),
    ] {
        let scratch = Scratch::of(&[]);
        scratch.write(file, bytes);
        let error = scratch.discover("").0.failed.remove(0).error;
        assert_eq!((error.path.clone(), error.line), (Some(scratch.path(file)), Some(line)), "{error}");
        assert_says(error.hint.as_deref().unwrap_or(&error.message), hint);
    }
}

#[test]
fn what_is_passed_over_is_named() {
    let warnings = |line: &str, requirements: &str| {
        let manifest = format!("{{\n\"description\": \"A job.\",\n{line}\n}}");
        Scratch::of(&[("skill.json", &manifest), ("requirements.txt", requirements)]).warnings()
    };
    for key in ["dependancies", "dependsOn", "timeout-ms", "permission", "example"] {
        assert_eq!(warnings(&format!("\"{key}\": 1"), ""), format!("skill.json:3: `{key}` is not read"));
    }
    for key in ["devDependencies", "license", "link", "title", "data", "retries"] {
        assert_eq!(warnings(&format!("\"{key}\": 1"), ""), "");
    }
    assert_says(&warnings(r#""level": "high", "level": "safe""#, ""), "skill.json:3: `level` appears twice");
    assert_says(&warnings(r#""dependencies": {"packages": ["a @ b"]}"#, ""), "skill.json:3: installing will fail");
    assert_says(&warnings(r#""a": 1"#, "six\nrich＞=13"), "requirements.txt:2: installing will fail");
    assert_eq!(warnings(r#""a": 1"#, &"-r a\n".repeat(1000)).lines().count(), 20);
}

#[test]
fn an_ignore_file_applies_however_it_is_saved_or_stops_the_publish() {
    let with = |name: &str, bytes: Vec<u8>| {
        let scratch = Scratch::of(&[("SKILL.md", &md("a")), ("私人 notes/a", ""), ("draft", "")]);
        scratch.write(name, bytes);
        scratch
    };
    let text = "\u{feff}私人 notes/\r\ndraft  \r\n";
    for bytes in [text.into(), text.replace('\n', "").into(), utf16(text, u16::to_le_bytes)] {
        assert_eq!(paths(&with(".skillignore", bytes).skill()), ".skillignore SKILL.md");
    }
    for name in [".skillignore.txt", ".SKILLIGNORE.TXT", ".gitignore.txt", ".skillignore "] {
        assert_says(&with(name, text.into()).faults(), "what it lists would be published");
    }
    assert_says(&with(".skillignore", utf16(&text[3..], u16::to_le_bytes)).faults(), "not UTF-8");
    assert_says(&with(".skillignore", vec![b'\n'; 2 << 20]).faults(), "larger than 1 MiB");
}
