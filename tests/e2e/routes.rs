//! Routes: made from flags or by hand, followed by calls, halted, promoted and rolled back.

mod canaries;
mod finishing;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::environments::promote_all;
use crate::support::{Server, Skill, World};

/// Takes one string, `parameter`, and returns its arguments.
fn taking(id: &str, parameter: &str) -> Skill {
    let parameters =
        json!({ "type": "object", "properties": { parameter: { "type": "string" } }, "required": [parameter] });
    Skill::function(id, crate::calls::ECHO).key("parameters", parameters)
}

/// `query`, which takes `order_id`, is installed. `lookup`, which takes `id`, is published.
fn with_query() -> World {
    let world = World::with_registry();
    world.publish([taking("query@1.0.0", "order_id"), taking("lookup@1.0.0", "id")]).ok();
    world.run(["install", "query@^1"]).ok();
    world
}

fn flag(world: &World, ramp: &str) {
    world
        .run([
            "deprecate",
            "query",
            "--reason",
            "too slow",
            "--replacement",
            "lookup@^1",
            "--map",
            "order_id=id",
            "--ramp",
            ramp,
        ])
        .ok();
}

fn cutover(world: &World, options: &str) {
    world.run(["cutover", "query"].into_iter().chain(options.split(' '))).ok();
}

/// `name@version` of the skill that takes a call of `query`.
fn taker(world: &World, env: &str) -> String {
    let envelope = world.call("query", json!({ "order_id": "7" }), &["--env", env]);
    assert_eq!(envelope["status"], "success", "{envelope}");
    format!("{}@{}", envelope["meta"]["skill"].as_str().unwrap(), envelope["meta"]["version"].as_str().unwrap())
}

fn routes(world: &World, env: &str) -> Value {
    world.run(["list", "--env", env, "--json"]).ok().json()["routes"].take()
}

struct Serving(Server, ureq::Agent);

impl Serving {
    fn start(world: &World) -> Self {
        let agent = ureq::Agent::config_builder().http_status_as_error(false).build().into();
        Self(Server::spawn(&mut world.skillpkg(["serve", "--http", "127.0.0.1:0"])), agent)
    }

    fn call(&self, trace: &str, arguments: &str) -> Value {
        let request = self.1.post(format!("{}/call/query", self.0.url)).header("Skillpkg-Trace", trace);
        serde_json::from_reader(
            request.content_type("application/json").send(arguments).unwrap().into_body().into_reader(),
        )
        .unwrap()
    }

    fn takes_new_side(&self, trace: usize) -> bool {
        let envelope = self.call(&format!("trace-{trace}"), r#"{"order_id": "7"}"#);
        assert_eq!(envelope["status"], "success", "{envelope}");
        envelope["meta"]["skill"] == "lookup"
    }

    fn health(&self) -> Value {
        serde_json::from_reader(self.1.get(format!("{}/healthz", self.0.url)).call().unwrap().into_body().into_reader())
            .unwrap()
    }
}

#[test]
fn a_flag_warns_everywhere_and_moves_nothing_by_itself() {
    let world = with_query();
    world.publish([Skill::new("report@1.0.0").needs("query@^1")]).ok();
    let indirect = world.project("indirect");
    indirect.run(["install", "report"]).ok();
    flag(&world, "0");
    let notice = "is deprecated: too slow; use `lookup@^1` instead";
    for command in
        [&["install", "--locked"][..], &["list"], &["outdated"], &["call", "query", "--args", r#"{"order_id":"7"}"#]]
    {
        assert_eq!(world.run(command).ok().stderr.matches(notice).count(), 1, "{command:?}");
    }
    assert!(world.run(["tools"]).ok().json()[0]["description"].as_str().unwrap().contains(notice));
    indirect.run(["install"]).ok().says("`query@1.0.0` (through `report` → `query`) is deprecated");
    assert_eq!(taker(&world, "dev"), "query@1.0.0");
    world.refused(["promote", "staging"]).says("the gate of `staging` refuses").says(notice);
}

#[test]
fn a_ramp_moves_every_caller_forward_under_a_running_server() {
    let world = with_query();
    let serving = Serving::start(&world);
    let mut moved = BTreeMap::new();
    let mut shares = Vec::new();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            flag(&world, "4s");
            world.run(["update"]).ok().says("route query → lookup, 0% to 100% over 4s");
        });
        let began = Instant::now();
        let mut has_ended = false;
        while !has_ended {
            has_ended = serving.health()["routes"][0]["percent"] == 100.0;
            assert!(began.elapsed() < Duration::from_secs(90), "the ramp never ended");
            for trace in 0..40 {
                let is_new = serving.takes_new_side(trace);
                assert!(is_new >= moved.insert(trace, is_new).unwrap_or(false), "trace {trace} moved back");
            }
            shares.push(moved.values().filter(|&&is_new| is_new).count());
        }
    });
    assert!(shares.iter().any(|share| (1..40).contains(share)), "{shares:?}");
    assert_eq!(serving.call("t", r#"{"order_id": "7"}"#)["data"], json!({ "id": "7" }));
    assert_eq!(shares.last(), Some(&40));
}

#[test]
fn a_share_splits_traces_the_same_way_in_two_processes() {
    let world = with_query();
    cutover(&world, "--to lookup --map order_id=id --percent 25");
    let split = |count| {
        let serving = Serving::start(&world);
        (0..count).map(|trace| serving.takes_new_side(trace)).collect::<Vec<_>>()
    };
    let first = split(10_000);
    assert!((2400..=2600).contains(&first.iter().filter(|&&is_new| is_new).count()));
    assert_eq!(first[..1000], split(1000));
    world.run(["cutover"]).ok().says("query → lookup  █████░░░░░░░░░░░░░░░ 25%  steady");
    assert!(world.run(["cutover", "--json"]).ok().json()["routes"][0]["new"]["calls"].as_u64().unwrap() > 2000);
}

fn with_failing_replacement() -> World {
    let world = with_query();
    world.publish([taking("lookup@1.1.0", "id").file("skill.py", "def run(id):\n    raise ValueError(id)\n")]).ok();
    cutover(&world, "--to lookup --map order_id=id --percent 100");
    world
}

#[test]
fn a_failing_replacement_halts_until_it_is_resumed_and_mistakes_halt_nothing() {
    let world = with_failing_replacement();
    let serving = Serving::start(&world);
    (0..60).for_each(|_| assert_eq!(serving.call("t", "{}")["error"]["code"], "INVALID_PARAMS"));
    assert_eq!(serving.health()["routes"][0]["halted"], false);
    let failures =
        |serving: &Serving| (0..60).filter(|_| serving.call("t", r#"{"order_id": "7"}"#)["status"] == "error").count();
    assert_eq!(failures(&serving), 20);
    assert_eq!(serving.health()["routes"][0]["halted"], true);
    // A running server would write its call log while the project is compared.
    drop(serving);
    world.refused(["cutover", "query", "--finish"]).says("finishing would lose calls");

    let restarted = Serving::start(&world);
    assert_eq!(failures(&restarted), 0);
    assert_eq!(
        (&routes(&world, "dev")[0]["halted"], &routes(&world, "dev")[0]["percent"]),
        (&json!(true), &json!(0.0))
    );
    cutover(&world, "--resume");
    assert_eq!(failures(&restarted), 20);
}

#[test]
fn one_shot_calls_halt_a_route_too() {
    let world = with_failing_replacement();
    assert_eq!(
        (0..24).filter(|_| world.call("query", json!({ "order_id": "7" }), &[])["status"] == "error").count(),
        20
    );
}

#[test]
fn a_halt_that_cannot_be_recorded_says_so_and_holds_while_the_server_runs() {
    let world = with_failing_replacement();
    // Permissions do not bind root, but a folder in a file's place does.
    let halts = skillpkg_format::installed::Layout { project: world.project.clone() }.halts(&"dev".parse().unwrap());
    fs_err::create_dir(halts.with_extension("outcomes")).unwrap();
    world.run(["call", "query", "--args", r#"{"order_id": "7"}"#]).failed().says("the route from `query` cannot halt");
    let serving = Serving::start(&world);
    assert_eq!((0..30).filter(|_| serving.call("t", r#"{"order_id": "7"}"#)["status"] == "error").count(), 20);
    assert!(!halts.exists());
}

#[test]
fn prod_moves_only_by_promotion_and_back_by_rollback() {
    let world = with_query();
    promote_all(&world);
    flag(&world, "0");
    world.run(["update"]).ok();
    world.run(["install", "--env", "prod"]).ok().says("is deprecated");
    assert_eq!([taker(&world, "dev"), taker(&world, "prod")], ["lookup@1.0.0", "query@1.0.0"]);
    world.run(["diff", "prod", "dev"]).ok().says("→ lookup, 100%");
    world.run(["promote", "staging", "query"]).ok();
    world.run(["promote", "prod"]).ok();
    assert_eq!(taker(&world, "prod"), "lookup@1.0.0");
    world.run(["rollback", "prod"]).ok();
    assert_eq!((taker(&world, "prod"), world.listed("prod").len()), ("query@1.0.0".into(), 1));
}

#[test]
fn promotion_restarts_a_ramp_and_rollback_restores_it_paused() {
    let world = with_query();
    promote_all(&world);
    cutover(&world, "--to lookup --map order_id=id --ramp 2d --start 2020-01-01");
    assert_eq!(routes(&world, "dev")[0]["percent"], 100.0);
    world.run(["promote", "staging"]).ok();
    assert!(routes(&world, "staging")[0]["percent"].as_f64().unwrap() < 1.0);
    let lock = world.read("skillpkg.staging.lock");
    world.run(["promote", "staging"]).ok();
    assert_eq!(world.read("skillpkg.staging.lock"), lock);

    cutover(&world, "--abort");
    world.run(["rollback", "dev"]).ok().says("paused");
    assert_eq!(taker(&world, "dev"), "query@1.0.0");
    cutover(&world, "--resume");
    assert_eq!(routes(&world, "dev")[0]["paused"], false);
}

#[test]
fn an_aborted_route_stays_aborted_and_a_lifted_flag_takes_its_route_along() {
    let world = with_query();
    flag(&world, "0");
    world.run(["update"]).ok();
    world.refused(["remove", "lookup"]).says("cutover query --abort");
    cutover(&world, "--abort");
    world.run(["update"]).ok();
    assert_eq!((world.listed("dev"), routes(&world, "dev")), (vec!["query@1.0.0".into()], json!([])));
    cutover(&world, "--resume");
    assert_eq!(taker(&world, "dev"), "lookup@1.0.0");
    world.run(["deprecate", "query", "--undo"]).ok();
    world.run(["update"]).ok();
    assert_eq!(world.listed("dev"), ["query@1.0.0"]);
}

#[test]
fn aborting_a_route_keeps_what_was_forced_on_record() {
    let world = with_query();
    world.run(["yank", "query@1.0.0"]).ok();
    world.run(["promote", "staging", "--force"]).ok();
    for step in ["--to lookup --map order_id=id --percent 10", "--abort"] {
        cutover(&world, &format!("{step} --env staging"));
        assert!(world.read("skillpkg.staging.lock").contains("[[forced]]\nname = \"query\""), "{step}");
    }
}

#[test]
fn the_tree_shows_what_a_route_brings_in() {
    let world = with_query();
    world.publish([Skill::new("retry@1.0.0"), taking("lookup@1.1.0", "id").needs("retry@^1")]).ok();
    let routed = "query → lookup 1.1.0\n└── retry 1.0.0\n";
    cutover(&world, "--to lookup --map order_id=id --percent 10");
    assert_eq!(world.run(["tree"]).ok().stdout, format!("query 1.0.0\n{routed}"));
    cutover(&world, "--finish");
    assert_eq!(world.run(["tree"]).ok().stdout, routed);
}

#[test]
fn a_replacement_that_is_deprecated_later_is_followed_to_its_end() {
    let world = with_query();
    let late = world.project("late");
    late.run(["install", "query"]).ok();
    flag(&world, "0");
    world.run(["update"]).ok();
    world.publish([taking("orders@1.0.0", "key")]).ok();
    world
        .run(["deprecate", "lookup", "--reason", "merged", "--replacement", "orders", "--map", "id=key", "--ramp", "0"])
        .ok();
    for project in [&world, &late] {
        project.run(["update"]).ok();
        let envelope = project.call("query", json!({ "order_id": "7" }), &[]);
        assert_eq!((&envelope["meta"]["skill"], &envelope["data"]), (&json!("orders"), &json!({ "key": "7" })));
    }
    assert_eq!(late.listed("dev"), ["orders@1.0.0", "query@1.0.0"]);
    world
        .refused(["cutover", "orders", "--to", "query", "--map", "key=order_id", "--percent", "5"])
        .says("back to itself");
}

#[test]
fn an_unfit_target_is_refused() {
    let world = with_query();
    world.refused(["cutover", "query", "--to", "lookup", "--percent", "5"]).says("does not fit").says("order_id");
    world.refused(["cutover", "query", "--to", "lookp", "--percent", "5"]).says("did you mean `lookup`?");
}

#[test]
fn grants_never_follow_a_route() {
    let world = World::with_registry();
    world.publish([taking("query@1.0.0", "order_id"), taking("lookup@1.1.0", "id").key("level", json!("medium"))]).ok();
    world.run(["install", "query@^1"]).ok();
    world.write("skillpkg.toml", world.read("skillpkg.toml") + "[grants.query]\nlevel = \"high\"\n");
    flag(&world, "0");
    world.run(["update"]).ok().says("`lookup` cannot be called").says("skillpkg grant lookup");
    assert_eq!((taker(&world, "dev"), &routes(&world, "dev")[0]["percent"]), ("query@1.0.0".into(), &json!(0.0)));
    world.run(["grant", "lookup"]).ok();
    assert_eq!(taker(&world, "dev"), "lookup@1.1.0");
}

#[test]
fn the_route_of_instructions_swaps_the_folder_that_agents_see() {
    let world = World::with_registry();
    world.publish([Skill::new("guide@1.0.0"), Skill::new("guide@2.0.0"), Skill::new("handbook@1.0.0")]).ok();
    world.run(["install", "guide@^1"]).ok();
    let seen = || ["guide", "handbook"].map(|name| world.project.join(".claude/skills").join(name).exists());
    world.run(["cutover", "guide", "--to", "guide@2.0.0", "--percent", "100"]).ok();
    assert!(world.read(".agents/skills/guide/SKILL.md").contains("Steps of 2.0.0"));
    world.run(["cutover", "guide", "--abort"]).ok();
    world.run(["deprecate", "guide", "--reason", "rewritten", "--replacement", "handbook"]).ok();
    world.run(["update"]).ok();
    assert_eq!(seen(), [false, true]);
    world.run(["verify"]).ok();
    world.run(["rollback", "dev"]).ok();
    assert_eq!(seen(), [true, false]);
}

#[test]
fn a_changed_constraint_that_cannot_be_judged_is_shown() {
    let world = World::with_registry();
    let skill = |id: &str, pattern: &str| {
        let parameters = json!({ "type": "object", "properties": { "id": { "type": "string", "pattern": pattern } } });
        Skill::function(id, "def run(id): return id\n").key("parameters", parameters)
    };
    world.publish([skill("before@1.0.0", "^[a-z]+$"), skill("after@1.0.0", "^[0-9]+$")]).ok();
    world.run(["install", "before"]).ok();
    world.run(["cutover", "before", "--to", "after", "--percent", "10"]).ok().says("may not fit").says("pattern");
}

#[test]
fn another_version_of_a_target_must_fit_too() {
    let world = with_query();
    world.publish([taking("lookup@2.0.0", "id").key("depends_on", json!(["query"]))]).ok();
    world.publish([taking("lookup@3.0.0", "key")]).ok();
    for step in ["--percent=100", "--finish"] {
        cutover(&world, &format!("--to lookup@^1 --map order_id=id {step}"));
        world.refused(["cutover", "query", "--to", "lookup@^2", step]).says("does not fit the callers of `query`");
    }
    world.refused(["cutover", "query", "--to", "other", "--finish"]).says("only an alias of `lookup`");
    cutover(&world, "--to lookup@^3 --map order_id=key --finish");
    assert_eq!(taker(&world, "dev"), "lookup@3.0.0");
}

#[test]
fn a_target_that_cannot_be_had_names_its_route() {
    let world = with_query();
    cutover(&world, "--to lookup --map order_id=id --percent 10");
    world.run(["yank", "lookup@1.0.0"]).ok();
    world.refused(["update"]).says("the route from `query`").says("`skillpkg cutover query --abort`");
    cutover(&world, "--abort");
    world.run(["update"]).ok();
}

#[test]
fn either_end_of_a_route_may_have_a_stand_in() {
    let world = with_query();
    let stand_in = |name: &str, parameter: &str| {
        let parameters = json!({ "type": "object", "properties": { parameter: { "type": "string" } } });
        let manifest = json!({ "name": name, "version": "9.0.0", "description": "A mock", "parameters": parameters });
        world.write(&format!("mocks/{name}/skill.json"), manifest.to_string());
        world.write(&format!("mocks/{name}/skill.py"), crate::calls::ECHO);
        world.run(["install", &format!("./mocks/{name}"), "--env", "dev"]).ok();
    };
    cutover(&world, "--to lookup --map order_id=id --percent 100");
    stand_in("lookup", "id");
    world.run(["promote", "staging"]).ok();
    assert_eq!([taker(&world, "dev"), taker(&world, "staging")], ["lookup@9.0.0", "lookup@1.0.0"]);

    world.publish([taking("query@2.0.0", "order_id")]).ok();
    cutover(&world, "--to query@2.0.0 --percent 100");
    stand_in("query", "order_id");
    cutover(&world, "--finish");
    world.run(["install", "--locked"]).ok();
    world.run(["promote", "staging"]).ok();
    assert_eq!([taker(&world, "dev"), taker(&world, "staging")], ["query@9.0.0", "query@2.0.0"]);
}

#[test]
fn diff_passes_over_the_first_share_of_a_promoted_ramp() {
    let world = with_query();
    cutover(&world, "--to lookup --map order_id=id --percent 10");
    cutover(&world, "--ramp 2d");
    world.run(["promote", "staging"]).ok();
    world.run(["diff", "staging", "dev"]).ok().says("run the same skills");
    cutover(&world, "--ramp 3d");
    world.run(["diff", "staging", "dev"]).ok().says("over 3d");
}

#[test]
fn a_flag_on_instructions_promises_no_ramp() {
    let world = World::with_registry();
    world.publish([Skill::new("old@1.0.0"), Skill::new("new@1.0.0")]).ok();
    world
        .run(["deprecate", "old", "--reason", "dated", "--replacement", "new"])
        .ok()
        .says("agents see new in its place");
}
