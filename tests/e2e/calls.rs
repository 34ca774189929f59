//! The path of a call, through `skillpkg call`: validation, errors, retries, traces and grants.

use serde_json::{Value, json};

use crate::support::{Outcome, Skill, World, files_in, is_thorough, program};

pub const ECHO: &str = "def run(**arguments):\n    return arguments\n";

/// Fails with `code` until it has been called `times` times in one worker.
fn flaky(id: &str, code: &str, times: usize) -> Skill {
    let python = format!(
        "from skillpkg import SkillError\ncalls = []\ndef run():\n    calls.append(1)\n    if len(calls) < {times}:\n        \
         raise SkillError('{code}', f'try {{len(calls)}}', data={{'done': 1}})\n    return len(calls)\n"
    );
    Skill::function(id, &python)
}

fn with(skills: impl IntoIterator<Item = Skill>) -> World {
    let world = World::with_registry();
    world.install(skills);
    world
}

fn code(envelope: &Value) -> &str {
    envelope["error"]["code"].as_str().unwrap_or("none")
}

#[test]
fn a_call_fills_defaults_and_returns_the_envelope() {
    let parameters = json!({ "type": "object", "properties": { "id": { "type": "string" }, "limit": { "default": 5 } }, "required": ["id"] });
    let world = with([Skill::function("echo@1.2.0", ECHO).key("parameters", parameters)]);
    let mut envelope = world.call("ECHO", json!({ "id": "合同" }), &["--trace", "t1"]);
    assert!(envelope["meta"]["latency_ms"].take().is_u64());
    let meta = json!({ "skill": "echo", "version": "1.2.0", "latency_ms": null, "trace_id": "t1", "warnings": [] });
    let expected = json!({
        "status": "success", "data": { "id": "合同", "limit": 5 }, "error": null, "result_summary": "echo returned id, limit", "meta": meta,
    });
    assert_eq!(envelope, expected);

    let refused = world.call("echo", json!({ "id": 7 }), &[]);
    let hint = "correct the arguments and call again; it takes `id` (required), `limit`";
    let error = json!({ "code": "INVALID_PARAMS", "message": "`id`: 7 is not of type \"string\"", "hint": hint, "retryable": false });
    assert_eq!(refused["error"], error);
    assert_eq!(code(&world.call("echo", json!([1]), &[])), "INVALID_PARAMS");
    world.run(["call", "echo", "--args", "{id: 1}"]).failed().says("this is not JSON");
}

#[test]
fn only_installed_function_skills_are_found() {
    let world = with([Skill::function("3d_view@1.0.0", ECHO), Skill::new("guide@1.0.0")]);
    assert_eq!(world.call("3d_veiw", json!({}), &[])["error"]["hint"], "did you mean `3d_view`?");
    assert_eq!(code(&world.call("guide", json!({}), &[])), "SKILL_NOT_FOUND");
    assert_eq!(code(&world.call("../guide", json!({}), &[])), "SKILL_NOT_FOUND");
    let tools = world.run(["tools", "--format", "openai"]).ok().json();
    assert_eq!(tools.as_array().unwrap().len(), 1);
    assert_eq!(code(&world.call(tools[0]["function"]["name"].as_str().unwrap(), json!({}), &[])), "none");
    world.run(["call", "3d_view", "--env", "prod"]).failed().says("skillpkg install --env prod");
}

#[test]
fn a_result_must_fit_its_schema_and_a_broken_schema_spoils_no_other_tool() {
    let returns = json!({ "type": "object", "required": ["total"] });
    let broken = json!({ "type": "object", "properties": { "id": { "type": "text" } } });
    let world = with([Skill::function("sum@1.0.0", ECHO).key("returns", returns)]);
    assert_eq!(code(&world.call("sum", json!({ "total": 1 }), &[])), "none");
    assert_eq!(code(&world.call("sum", json!({}), &[])), "INVALID_RESULT");

    Skill::function("broken@1.0.0", ECHO).key("parameters", broken).write_to(&world.project.join("broken"));
    world.run(["install", "./broken"]).ok();
    assert_eq!(code(&world.call("broken", json!({}), &[])), "INTERNAL");
    let tools = world.run(["tools", "--format", "anthropic"]).ok().says("`parameters` of `broken`").json();
    assert_eq!((tools.as_array().unwrap().len(), &tools[0]["name"]), (1, &json!("sum")));
}

#[test]
fn a_retryable_failure_is_retried_once_and_no_other_is() {
    let busy = json!([{ "error_code": "BUSY", "retryable": true }]);
    let world = with([
        flaky("once@1.0.0", "BUSY", 2).key("failure_modes", busy.clone()),
        flaky("twice@1.0.0", "BUSY", 3).key("failure_modes", busy),
        flaky("limited@1.0.0", "RATE_LIMITED", 2),
        flaky("final@1.0.0", "BUSY", 2),
        flaky("partial@1.0.0", "PARTIAL_FAILURE", 2),
    ]);
    assert_eq!(world.call("once", json!({}), &[])["data"], 2);
    assert_eq!(world.call("limited", json!({}), &[])["data"], 2);
    for (name, message, retryable, data) in [
        ("twice", "try 2", true, json!(null)),
        ("final", "try 1", false, json!(null)),
        ("partial", "try 1", false, json!({ "done": 1 })),
    ] {
        let envelope = world.call(name, json!({}), &[]);
        assert_eq!(
            (&envelope["error"]["message"], &envelope["error"]["retryable"]),
            (&json!(message), &json!(retryable))
        );
        assert_eq!(envelope["data"], data);
    }
}

#[test]
fn prerequisites_and_the_cap_hold_within_a_trace() {
    let second = Skill::function("track@1.0.0", ECHO).key("depends_on", json!(["query"]));
    let world = with([Skill::function("query@1.0.0", ECHO), second]);
    let call = |name, trace| world.call(name, json!({}), &["--trace", trace, "--max-calls", "3"]);
    assert_eq!(code(&call("track", "a")), "PREREQUISITE_MISSING");
    assert_eq!([code(&call("query", "a")), code(&call("track", "a"))], ["none", "none"]);
    assert_eq!([code(&call("query", "a")), code(&call("track", "b"))], ["CALL_LIMIT", "PREREQUISITE_MISSING"]);
    let untraced = world.call("track", json!({}), &[]);
    assert!(untraced["meta"]["warnings"][0].as_str().unwrap().contains("should follow a call of `query`"));
}

#[test]
fn calls_that_start_together_share_one_log_and_one_cap() {
    let world = with([Skill::function("nap@1.0.0", "import time\ndef run():\n    time.sleep(0.2)\n")]);
    let calls = if is_thorough() { 200 } else { 12 };
    let capped = ["--trace", "t", "--max-calls", "5"];
    let passed = std::thread::scope(|scope| {
        let threads = Vec::from_iter((0..calls).map(|_| scope.spawn(|| world.call("nap", json!({}), &capped))));
        threads.into_iter().map(|it| it.join().unwrap()).filter(|envelope| code(envelope) != "CALL_LIMIT").count()
    });
    let log = world.read(".skillpkg/.calls/dev.jsonl");
    let hashes = Vec::from_iter(log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["args"].take()));
    assert_eq!((passed, &hashes), (5, &vec![hashes[0].clone(); calls]));
    assert!(files_in(&world.project.join(".skillpkg/.calls/dev.jsonl.running")).is_empty());

    let unlogged = world.call("nap", json!({}), &[&capped[..], &["--call-log", "off"]].concat());
    assert!(unlogged["meta"]["warnings"][0].as_str().unwrap().contains("5 calls, but that is not checked"));
}

#[test]
fn a_log_that_cannot_grow_fails_no_call_and_keeps_whole_lines() {
    let world = with([Skill::function("echo@1.0.0", "").key("entry", json!({ "command": ["cat"] }))]);
    // To a program, a limit on the size of files is a full disk.
    let script = r#"trap '' XFSZ; ulimit -f 1; for _ in 1 2 3 4 5 6 7 8; do "$0" call echo || exit; done"#;
    let output = world.command("sh").args(["-c", script]).arg(program("skillpkg")).output().unwrap();
    let outcome = Outcome::new(output, &world.path("")).ok().says("some calls are not logged");
    let log = world.read(".skillpkg/.calls/dev.jsonl");
    assert!(log.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()), "{log}");
    assert_eq!(log.matches("trace").count() + outcome.stderr.matches("not logged").count(), 8);
}

#[test]
fn a_level_needs_a_grant_for_its_environment() {
    let world = with([Skill::function("shell@1.0.0", ECHO).key("level", json!("high"))]);
    world.run(["promote", "staging"]).ok();
    let denied = world.call("shell", json!({}), &["--env", "staging"]);
    assert_eq!(code(&denied), "PERMISSION_DENIED");
    assert!(denied["error"]["hint"].as_str().unwrap().contains("`skillpkg grant shell --env staging`"));
    let outcomes = || ["dev", "staging"].map(|env| code(&world.call("shell", json!({}), &["--env", env])) == "none");

    world.run(["grant", "shell", "--env", "staging"]).ok().says("high");
    assert!(world.read("skillpkg.toml").ends_with("[env.staging.grants.shell]\nlevel = \"high\"\n"));
    assert_eq!(outcomes(), [false, true]);
    world.run(["grant", "shell"]).ok().says("except where its grant in `staging` says otherwise");
    world.run(["grant", "shell", "--revoke", "--env", "staging"]).ok();
    assert_eq!(outcomes(), [true, false]);
    world.run(["grant", "shell", "--revoke"]).ok();
    assert_eq!(outcomes(), [false, false]);
    world.refused(["grant", "shel"]).says("did you mean `shell`?");
}

#[test]
fn a_secret_comes_from_the_variable_that_the_project_names() {
    let python = "import os\ndef run():\n    return os.environ['API_KEY']\n";
    let world = with([Skill::function("search@1.0.0", python).key("dependencies", json!({ "env_keys": ["API_KEY"] }))]);
    let world = world.variable("API_KEY", "not granted");
    assert_eq!(code(&world.call("search", json!({}), &[])), "DEPENDENCY_MISSING");
    world.refused(["grant", "search", "--secret", "API_KEY=sk-value"]).says("never a value");
    world
        .variable("ACME_KEY", "AB12CD")
        .refused(["grant", "search", "--secret", "API_KEY=AB12CD"])
        .says("never a value");
    world.run(["grant", "search", "--secret", "API_KEY=ACME_KEY"]).ok();
    assert_eq!(code(&world.call("search", json!({}), &[])), "DEPENDENCY_MISSING");
    assert_eq!(code(&world.variable("ACME_KEY", "").call("search", json!({}), &[])), "DEPENDENCY_MISSING");
    assert_eq!(world.variable("ACME_KEY", "granted").call("search", json!({}), &[])["data"], "granted");
}

#[test]
fn a_grant_covers_what_a_canary_asks_for() {
    let world = with([Skill::function("echo@1.0.0", ECHO)]).variable("KEY", "sesame");
    let asking =
        Skill::function("echo@2.0.0", ECHO).key("level", json!("medium")).key("permissions", json!(["network"]));
    world.publish([asking.key("dependencies", json!({ "env_keys": ["KEY"] }))]).ok();
    world.run(["cutover", "echo", "--to", "echo@2.0.0", "--percent", "100"]).ok().says("run `skillpkg grant echo`");
    world.run(["grant", "echo"]).ok();
    assert_eq!(world.call("echo", json!({}), &[])["meta"]["version"], "2.0.0");
}

#[test]
fn a_grant_switches_an_alias_on_and_gives_it_nothing() {
    let world = with([Skill::function("old@1.0.0", ECHO)]);
    world.publish([Skill::function("new@1.0.0", ECHO)]).ok();
    world.run(["cutover", "old", "--to", "new", "--percent", "100"]).ok();
    world.run(["cutover", "old", "--finish"]).ok();
    world.refused(["grant", "old"]).says("run `skillpkg grant new`");
    world.write("skillpkg.toml", world.read("skillpkg.toml") + "[grants.old]\nenabled = false\n");
    world.run(["call", "old"]).failed().says("`skillpkg grant old`");
    world.refused(["grant", "old", "--network"]).says("only an alias");
    world.run(["grant", "old"]).ok();
    assert_eq!(world.call("old", json!({}), &[])["meta"]["skill"], "new");
}

#[test]
fn a_switched_off_skill_and_a_security_yank_stop_calls() {
    let world = with([
        Skill::new("base@1.0.0"),
        Skill::function("echo@1.0.0", ECHO).needs("base"),
        Skill::function("off@1.0.0", ECHO),
    ]);
    world.write("skillpkg.toml", world.read("skillpkg.toml") + "[grants.off]\nenabled = false\n");
    assert_eq!(code(&world.call("off", json!({}), &[])), "PERMISSION_DENIED");
    world.run(["promote", "staging"]).ok();
    world.run(["yank", "base@1.0.0", "--security"]).ok();
    world.run(["install"]).failed();
    for env in ["dev", "staging"] {
        assert_eq!(
            world.call("echo", json!({}), &["--env", env])["error"]["message"],
            "`base@1.0.0` is yanked for security"
        );
        assert_eq!(world.run(["tools", "--env", env]).ok().json(), json!([]));
    }
}
