use serde_json::{Value, json};

use crate::support::{Skill, World};

const LOG: &str = ".skillpkg/.calls/dev.jsonl";
const NEW_YEAR_2020: i64 = 1_577_836_800_000;

/// A line of a log: a call of `orders@1.0.0` that succeeded in 10 ms, but for `changes`.
fn logged(changes: Value) -> String {
    let mut record = json!({ "format": 1, "time": NEW_YEAR_2020, "env": "dev", "skill": "orders", "version": "1.0.0",
        "release": "abc", "args": "aaaaaaaaaaaaaaaa", "latency_us": 10_000, "trace": "t" });
    record.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    format!("{record}\n")
}

fn stats(world: &World, options: &[&str]) -> Value {
    world.run([&["stats", "--json"], options].concat()).ok().json()
}

fn column(rows: &Value, key: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

fn picky_skill() -> Skill {
    let python = "import skillpkg\n\ndef run(word):\n    if word == 'bad':\n        \
        raise skillpkg.SkillError('NO_LUCK', 'no')\n    return {'echo': word}\n";
    let parameters = json!({ "type": "object", "properties": { "word": { "type": "string" } }, "required": ["word"] });
    Skill::function("picky@1.0.0", python).key("parameters", parameters)
}

#[test]
fn real_calls_are_counted_and_traced_without_their_arguments() {
    let world = World::with_registry();
    world.install([picky_skill()]);
    world.run(["stats"]).ok().says("no calls are logged in `dev`");
    for word in [json!("confidential"), json!("bad"), json!(7), json!("confidential")] {
        world.call("picky", json!({ "word": word }), &["--trace", "job"]);
    }
    let row = &stats(&world, &[])["skills"][0];
    assert_eq!(json!([row["calls"], row["success_rate"], row["rejection_rate"]]), json!([4, 2.0 / 3.0, 0.25]));
    let calls = &stats(&world, &["--trace", "job"])["calls"];
    assert_eq!(column(calls, "code"), json!([null, "NO_LUCK", "INVALID_PARAMS", null]));
    assert_eq!(column(calls, "repeats"), json!([null, null, null, 1]));
    assert!(!world.read(LOG).contains("confidential"));
}

#[test]
fn processes_that_log_together_share_one_key_and_lose_no_line() {
    let world = World::with_registry();
    world.install([picky_skill()]);
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| world.call("picky", json!({ "word": 7 }), &[]));
        }
    });
    let records: Value = world.read(LOG).lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect();
    assert_eq!(column(&records, "args"), json!(vec![&records[0]["args"]; 8]));
}

#[test]
fn a_log_captured_from_standard_error_is_read_outside_any_project() {
    let world = World::with_registry();
    world.install([picky_skill()]);
    let call = world.run(["call", "picky", "--args", r#"{"word": "a"}"#, "--call-log", "-"]).ok();
    let elsewhere = world.project("elsewhere");
    elsewhere.write("captured", format!("starting\n{}stopping\n", call.stderr));
    let outcome = elsewhere.run(["stats", "--calls", "captured", "--json"]).ok().says("captured: skipped");
    assert_eq!(column(&outcome.json()["skills"], "calls"), json!([1]));
}

#[test]
fn the_table_holds_the_installed_version_to_its_sla() {
    let world = World::with_registry();
    world.install([Skill::function("orders@1.1.0", "def run(): pass").key("meta", json!({ "latency_sla_ms": 500 }))]);
    world.write(&format!("{LOG}.1"), logged(json!({})).repeat(3));
    let newer = [
        json!({ "version": "1.1.0", "release": "def", "retried": true }),
        json!({ "version": "1.1.0", "code": "RATE_LIMITED", "retried": true, "latency_us": 1_200_000 }),
        json!({ "version": "1.1.0", "code": "INVALID_PARAMS" }),
    ];
    world.write(LOG, newer.map(logged).concat());
    insta::assert_snapshot!(world.run(["stats"]).ok().stdout, @r"
    Skill   Version  Calls  Success  Rejected  p50    p95    SLA          Retries helped  Top failure
    orders  1.0.0    3      100%     -         10 ms  10 ms  -            -               -
    orders  1.1.0    3      50%      33.3%     10 ms  1.2 s  over 500 ms  1 of 2          RATE_LIMITED (1)
    ");
    let rows = &stats(&world, &[])["skills"];
    assert_eq!([column(rows, "sla_ms"), column(rows, "over_sla")], [json!([null, 500]), json!([null, true])]);
}

#[test]
fn calls_are_chosen_by_name_environment_and_time() {
    let world = World::new();
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    let calls = [json!({}), json!({ "time": now }), json!({ "skill": "maps", "env": "prod" })];
    world.write("log", calls.map(logged).concat());
    for (options, calls) in [
        (&["--calls", "log"][..], json!([1, 2])),
        (&["ORDERS"], json!([2])),
        (&["--env", "prod"], json!([1])),
        (&["--since", "7d"], json!([1])),
        (&["--since", "2020-01-01"], json!([1, 2])),
        (&["--since", "2020-01-01T00:30:00+01:00"], json!([1, 2])),
        (&["--since", "2020-01-02"], json!([1])),
    ] {
        let rows = &stats(&world, &[&["--calls", "log"], options].concat())["skills"];
        assert_eq!(column(rows, "calls"), calls, "{options:?}");
    }
    assert_eq!(world.run(["stats", "--since", "lately"]).says("such as `7d`").code, Some(2));
    world.run(["stats", "--calls", "absent"]).failed().says("absent");
    world.run(["stats"]).failed().says("skillpkg.toml");
}

#[test]
fn a_trace_is_shown_in_the_order_in_which_its_calls_began() {
    let world = World::new();
    let calls = [
        json!({ "time": NEW_YEAR_2020 + 50 }),
        json!({ "trace": "other" }),
        json!({ "time": NEW_YEAR_2020 + 2000, "latency_us": 2_000_000, "skill": "maps", "code": "TIMEOUT" }),
        json!({ "time": NEW_YEAR_2020 + 2510, "retried": true }),
    ];
    world.write("log", calls.map(logged).concat());
    let outcome = world.run(["stats", "--calls", "log", "--trace", "t"]).ok().says("3 calls in 2.51 s");
    insta::assert_snapshot!(outcome.stdout, @r"
    #  Start   Skill   Version  Latency  Outcome           Arguments
    1  +0 ms   maps    1.0.0    2 s      TIMEOUT           aaaaaaaa
    2  +40 ms  orders  1.0.0    10 ms    ok                aaaaaaaa
    3  +2.5 s  orders  1.0.0    10 ms    ok after a retry  same as #2
    ");
    world.run(["stats", "--calls", "log", "--trace", "nope"]).failed().says("no call of the trace `nope`");
}

#[test]
fn a_live_folder_is_counted_apart_from_the_release_of_its_version() {
    let (world, skill) = (World::with_registry(), picky_skill().key("meta", json!({ "latency_sla_ms": 500 })));
    world.install([skill.clone()]);
    world.call("picky", json!({ "word": "good" }), &[]);
    skill.write_to(&world.project.join("mock"));
    world.run(["install", "./mock", "--env", "dev"]).ok();
    world.call("picky", json!({ "word": "bad" }), &[]);
    let rows = &stats(&world, &[])["skills"];
    let columns = ["live", "success_rate", "sla_ms"].map(|key| column(rows, key));
    assert_eq!(columns, [json!([true, false]), json!([0.0, 1.0]), json!([500, null])]);
    world.run(["stats"]).ok().says("1.0.0 (live)");
}
