use skillpkg_format::Recorder;

use super::*;

const DAY: i64 = 86_400_000;

fn line(skill: &str, time: i64, latency_us: u64, code: Option<&str>, retried: bool) -> String {
    let record = CallRecord {
        format: RECORD_FORMAT,
        time,
        env: "dev".parse().unwrap(),
        skill: skill.parse().unwrap(),
        version: Version::new(1, 0, 0),
        release: Some("abc".into()),
        args: "0".into(),
        latency_us,
        code: code.map(Into::into),
        retried,
        refused: false,
        route: None,
        side: None,
        trace: r#"a "quoted" id"#.into(),
    };
    serde_json::to_string(&record).unwrap() + "\n"
}

fn health_of(log: impl AsRef<[u8]>, filter: &Filter) -> (Health, Vec<String>) {
    let (file, observer) = (tempfile::NamedTempFile::new().unwrap(), Recorder::default());
    fs_err::write(file.path(), log).unwrap();
    let health = read(&files(file.path()), filter, &observer).unwrap();
    (health, observer.into_warnings().iter().map(|it| it.message.clone()).collect())
}

#[test]
fn callers_mistakes_are_not_held_against_a_skill() {
    let log = [
        line("a", 1, 10_000, None, false),
        line("a", 2, 20_000, None, true),
        line("a", DAY, 30_000, None, false),
        line("a", DAY + 1, 900_000, Some("RATE_LIMITED"), true),
        line("a", DAY + 2, 1, Some("INVALID_PARAMS"), false),
    ];
    let (health, _) = health_of(log.concat(), &Filter::default());
    let it = health.releases().next().unwrap();
    assert_eq!((it.calls, it.judged_calls(), it.failures["RATE_LIMITED"]), (5, 4, 1));
    assert_eq!((it.success_rate(), it.rejection_rate(), it.retry_success_rate()), (Some(0.75), Some(0.2), Some(0.5)));
    assert_eq!((it.p50_ms(), it.p95_ms()), (Some(20.0), Some(900.0)));
    assert_eq!([it.first, it.last].map(|time| time.unwrap().as_millisecond()), [1, DAY + 2]);
    assert_eq!(Vec::from_iter(it.days.values().map(|day| day.calls)), [2, 3]);
    assert_eq!(&serde_json::from_str::<ReleaseHealth>(&serde_json::to_string(it).unwrap()).unwrap(), it);
}

#[test]
fn the_halves_of_a_log_of_many_blocks_merge_into_the_whole() {
    let code = |n| (n % 7 == 0).then_some("TIMEOUT");
    let call = |n: i64| line(["a", "b"][n as usize % 2], n * 60_000, n as u64 * 37, code(n), n % 5 == 0);
    let log: Vec<_> = (0..12_000).map(call).collect();
    let (whole, warnings) = health_of(log.concat(), &Filter::default());
    let [mut first, second] = [&log[..5000], &log[5000..]].map(|half| health_of(half.concat(), &Filter::default()).0);
    first.merge(second);
    assert_eq!((&first, warnings.len()), (&whole, 0));
    assert_eq!(Vec::from_iter(whole.releases().map(|it| it.calls)), [6000, 6000]);
}

#[test]
fn what_is_no_record_is_skipped_with_one_warning() {
    let good = line("a", 1, 1, None, false);
    let kept = [format!("\u{feff}{good}"), good.replace('\n', "\r\n\r\n"), format!("{}{good}", &good[..30])];
    let skipped = [
        "a skill printed this\n".into(),
        "x".repeat(2 << 20) + "\n",
        good.replace(r#""format":1"#, r#""format":2"#),
        good.replace("1.0.0", "one"),
        line("a", i64::MAX, 1, None, false),
    ];
    let log = [kept.concat().as_bytes(), skipped.concat().as_bytes(), b"\xff\n", good.trim().as_bytes()].concat();
    let (health, warnings) = health_of(log, &Filter::default());
    assert_eq!(Vec::from_iter(health.releases().map(|it| it.calls)), [4]);
    assert!(matches!(&warnings[..], [only] if only.starts_with("skipped 6 lines")), "{warnings:?}");
}

#[test]
fn filters_know_every_spelling_of_a_name() {
    let log = [("a-b", 1), ("a_b", 2), ("c", 3)].map(|(skill, time)| line(skill, time, 1, None, false)).concat();
    let calls = |filter| Vec::from_iter(health_of(&log, &filter).0.releases().map(|it| it.calls));
    assert_eq!(calls(Filter { skill: "A-B".parse().ok(), ..Filter::default() }), [2]);
    assert_eq!(calls(Filter { since: Timestamp::from_millisecond(2).ok(), ..Filter::default() }), [1, 1]);
    assert!(calls(Filter { env: "prod".parse().ok(), ..Filter::default() }).is_empty());
}

#[test]
fn each_side_of_each_route_has_its_own_calls_however_the_log_is_split_or_the_route_spelt() {
    let routed = |(from, side, skill)| {
        line(skill, 1, 1, None, false).replace(r#""trace""#, &format!(r#""route":"{from}","side":"{side}","trace""#))
    };
    let turn = [("a-b", "old", "a-b"), ("A_B", "old", "a_b"), ("a_b", "new", "c"), ("d", "new", "c")].map(routed);
    let file = tempfile::NamedTempFile::new().unwrap();
    fs_err::write(file.path(), (turn.concat() + &line("c", 1, 1, None, false)).repeat(3000)).unwrap();
    let calls = |side: &Health| Vec::from_iter(side.releases().map(|it| (it.name.key().to_owned(), it.calls)));
    let routes = read_sides(&files(file.path()), &Recorder::default()).unwrap();
    assert_eq!(
        Vec::from_iter(routes.iter().map(|(from, sides)| (from.key(), calls(&sides.old), calls(&sides.new)))),
        [("a_b", vec![("a_b".into(), 6000)], vec![("c".into(), 3000)]), ("d", vec![], vec![("c".into(), 3000)])]
    );
}

#[test]
fn a_latency_is_never_overstated_nor_two_percent_short() {
    for latency_us in (1..3000).chain((1..3000).map(|n| n * n * 997)) {
        let mut histogram = Histogram::default();
        histogram.record(latency_us);
        let (kept, real) = (histogram.percentile_ms(95).unwrap(), latency_us as f64 / 1000.0);
        assert!(kept <= real && kept > real * 0.98, "{real} became {kept}");
    }
}
