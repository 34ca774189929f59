use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use serde_json::json;
use skillpkg_format::call::RECORD_FORMAT;
use skillpkg_format::{Recorder, Version};
use skillpkg_quality::health;

use super::*;

fn call(time: i64, trace: &str) -> CallRecord {
    CallRecord {
        format: RECORD_FORMAT,
        time,
        env: "dev".parse().unwrap(),
        skill: "echo".parse().unwrap(),
        version: Version::new(1, 0, 0),
        release: None,
        args: "0".into(),
        latency_us: 1,
        code: None,
        retried: false,
        refused: false,
        route: None,
        side: None,
        trace: trace.into(),
    }
}

fn line(time: i64, trace: &str) -> String {
    serde_json::to_string(&call(time, trace)).unwrap() + "\n"
}

fn times_in(path: &Path) -> Vec<i64> {
    let text: String = health::files(path).iter().map(|file| fs_err::read_to_string(file).unwrap()).collect();
    text.lines().map(|line| serde_json::from_str::<CallRecord>(line).unwrap().time).collect()
}

#[test]
fn writers_that_rotate_together_lose_and_tear_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("calls");
    let file = &LogFile::new(&path).unwrap().rotating_at(20_000);
    std::thread::scope(|scope| {
        for writer in 0..8 {
            scope.spawn(move || (0..100).for_each(|n| file.append(line(writer * 100 + n, "t").as_bytes()).unwrap()));
        }
    });
    let mut times = times_in(&path);
    assert_eq!(Vec::from_iter(file.calls_in_trace("t").unwrap().iter().map(|it| it.time)), times);
    times.sort();
    assert_eq!(times, Vec::from_iter(0..800));
    let sizes = Vec::from_iter(health::files(&path).iter().map(|it| fs_err::metadata(it).unwrap().len()));
    assert!(sizes.len() > 4 && sizes.iter().all(|size| *size <= 20_000), "{sizes:?}");
}

#[test]
fn rotation_drops_the_oldest_calls() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("calls");
    let file = LogFile::new(&path).unwrap().rotating_at(1);
    (0..20).for_each(|n| file.append(line(n, "t").as_bytes()).unwrap());
    assert_eq!(times_in(&path), Vec::from_iter(12..20));
}

#[test]
fn a_trace_is_found_across_blocks_and_past_damage() {
    let folder = tempfile::tempdir().unwrap();
    let (path, id) = (folder.path().join("calls"), "a\"b");
    let lines: String = (0..3000).map(|n| line(n, if n % 2 == 0 { id } else { "a\"bc" })).collect();
    fs_err::write(&path, lines + &"x".repeat(200_000)).unwrap();
    let log = CallLog::file(&path).unwrap();
    log.record(call(3000, id));
    let found = Vec::from_iter(log.join_trace(id, false).unwrap().logged.iter().map(|it| it.time));
    assert_eq!(found, Vec::from_iter((0..=3000).step_by(2)));
    assert_eq!(log.join_trace("a", false).unwrap().logged, []);
}

#[test]
fn records_arrive_without_a_flush_and_on_drop() {
    let (reader, writer) = std::io::pipe().unwrap();
    let (log, mut lines) = (CallLog::stream(Box::new(writer)), BufReader::new(reader).lines());
    for time in 0..2 {
        log.record(call(time, "t"));
        assert_eq!(lines.next().unwrap().unwrap() + "\n", line(time, "t"));
    }
    log.record(call(2, "t"));
    drop(log);
    assert_eq!(lines.count(), 1);
}

#[test]
fn a_stalled_reader_stops_no_call_and_every_call_is_accounted_for() {
    let (reader, writer) = std::io::pipe().unwrap();
    let (log, record, calls) = (CallLog::stream(Box::new(writer)), call(0, "t"), 2 * queue::CAPACITY + 2000);
    (0..calls).for_each(|_| log.record(record.clone()));
    std::thread::spawn(move || drop(log));
    let text = std::io::read_to_string(reader).unwrap();
    let (losses, written): (Vec<_>, Vec<_>) = text.lines().partition(|line| line.len() < 40);
    let lost: u64 = losses.iter().map(|line| serde_json::from_str::<health::LostCalls>(line).unwrap().lost).sum();
    assert!(lost > 0);
    assert_eq!(written.len() + lost as usize, calls);
}

#[test]
fn failed_writes_warn_once_and_are_admitted_in_the_log() {
    let folder = tempfile::tempdir().unwrap();
    let (path, observer) = (folder.path().join("calls"), Arc::new(Recorder::default()));
    let log = CallLog::file(&path).unwrap();
    log.report_to(observer.clone());
    fs_err::remove_file(&path).unwrap();
    fs_err::create_dir(&path).unwrap();
    for time in 0..2 {
        log.record(call(time, "t"));
        log.flush();
    }
    fs_err::remove_dir(&path).unwrap();
    log.flush();
    log.report_to(Arc::new(skillpkg_format::Silent));
    assert_eq!(Arc::into_inner(observer).unwrap().into_warnings().len(), 1);

    let observer = Recorder::default();
    health::read(&[path], &health::Filter::default(), &observer).unwrap();
    assert!(observer.into_warnings()[0].message.contains("2 calls"));
}

#[test]
fn hashes_tell_values_apart_but_not_the_order_of_keys() {
    let log = CallLog::stream(Box::new(std::io::sink()));
    let hash = |value: &Value| log.hash_arguments(value);
    assert_eq!(hash(&json!({"a": 1, "b": [{"c": 2, "d": 3}]})), hash(&json!({"b": [{"d": 3, "c": 2}], "a": 1})));
    let values = json!([null, false, 0, 1, -1, 1.5, "1", "", [], {}, ["ab", "c"], ["a", "bc"], [[1], 2], [[1, 2]],
        {"a": "b"}, ["a", "b"], ["b", "a"]]);
    let values = values.as_array().unwrap();
    assert_eq!(BTreeSet::from_iter(values.iter().map(hash)).len(), values.len());
    assert_ne!(hash(&Value::Null), CallLog::stream(Box::new(std::io::sink())).hash_arguments(&Value::Null));
}

#[test]
fn a_key_is_kept_only_while_it_is_private() {
    let folder = tempfile::tempdir().unwrap();
    let (path, key) = (folder.path().join("calls"), folder.path().join("calls.key"));
    let hash = || CallLog::file(&path).unwrap().hash_arguments(&Value::Null);
    let first = hash();
    assert_eq!(hash(), first);
    fs_err::set_permissions(&key, PermissionsExt::from_mode(0o644)).unwrap();
    assert_ne!(hash(), first);
    assert_eq!(fs_err::metadata(&key).unwrap().mode() & 0o777, 0o600);
}

#[test]
fn nothing_is_written_through_a_link() {
    let log = ".skillpkg/.calls/dev.jsonl";
    for (link, target) in [(".skillpkg", ""), (".skillpkg/.calls", ""), (log, "new"), (&format!("{log}.key"), "new")] {
        let (project, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        fs_err::create_dir_all(project.path().join(link).parent().unwrap()).unwrap();
        symlink(outside.path().join(target), project.path().join(link)).unwrap();
        assert_eq!(CallLog::file(&project.path().join(log)).is_ok(), link.ends_with(".key"), "{link}");
        assert_eq!(fs_err::read_dir(outside.path()).unwrap().count(), 0, "{link}");
    }
}
