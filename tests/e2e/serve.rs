//! `skillpkg serve`: its life and limits here, and each protocol in a module.

mod clients;
mod http;
mod mcp;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use serde_json::json;

use self::clients::{Http, Mcp, NEW, OLD, eventually, terminate};
use crate::support::{Skill, World, files_in, program, write};

fn echo(id: &str) -> Skill {
    let schema = json!({ "type": "object", "properties": { "text": { "type": "string" } }, "required": ["text"] });
    Skill::function(id, "def run(text):\n    print('noise')\n    return {'text': text}\n")
        .key("parameters", schema.clone())
        .key("returns", schema)
}

fn world_with(skills: impl IntoIterator<Item = Skill>) -> World {
    let world = World::new();
    world.install(skills);
    world
}

/// A project with the skill `wait`, each call of which marks its start in a folder and runs until it is released.
struct Waiting {
    world: World,
    folder: PathBuf,
}

impl Waiting {
    fn new() -> Self {
        let world = World::new();
        let folder = world.path("marks");
        fs_err::create_dir(&folder).unwrap();
        let python = format!(
            "import os, time\ndef run(n):\n    open(f'{0}/{{n}}', 'w').close()\n    \
             while not os.path.exists('{0}/go'):\n        time.sleep(0.005)\n    return n\n",
            folder.display()
        );
        world.install([Skill::function("wait@1.0.0", &python), echo("echo@1.0.0")]);
        let grant = format!("\n[grants.wait]\nread = [{folder:?}]\nwrite = [{folder:?}]\n");
        world.write("skillpkg.toml", world.read("skillpkg.toml") + &grant);
        Self { world, folder }
    }

    fn started(&self) -> usize {
        files_in(&self.folder).len()
    }

    fn release(&self) {
        write(&self.folder.join("go"), "");
    }
}

fn wait(client: &mut Mcp, n: usize) -> u64 {
    client.send("tools/call", json!({ "name": "wait", "arguments": { "n": n } }))
}

#[test]
fn an_update_under_load_fails_no_call_and_mixes_no_versions() {
    // The second file is read in each call, long after the first was imported.
    let release = |version: &str| {
        let python = format!(
            "import pathlib\ndef run():\n    return ['{version}', (pathlib.Path(__file__).parent / 'v').read_text()]\n"
        );
        Skill::function(&format!("two@{version}"), &python).file("v", version)
    };
    let world = World::new();
    world.publish([release("1.0.0")]).ok();
    world.run(["install", "two@^1"]).ok();
    let server = Http::start(&world, &[]);
    let (done, calls) = (AtomicBool::new(false), AtomicUsize::new(0));
    let call = || {
        let reply = server.call("two", json!({}));
        let version = &reply.body["meta"]["version"];
        assert_eq!((reply.status, &reply.body["data"]), (200, &json!([version, version])), "{}", reply.body);
        calls.fetch_add(1, SeqCst);
        version.clone()
    };
    std::thread::scope(|scope| {
        let updates = scope.spawn(|| {
            for version in ["1.1.0", "1.2.0", "1.3.0"] {
                let before = calls.load(SeqCst);
                world.publish([release(version)]).ok();
                eventually(|| calls.load(SeqCst) > before + 20);
                world.run(["update"]).ok();
                assert_eq!(call(), version);
            }
        });
        for _ in 0..4 {
            scope.spawn(|| {
                while !done.load(SeqCst) {
                    call();
                }
            });
        }
        let outcome = updates.join();
        done.store(true, SeqCst);
        outcome.unwrap();
    });
}

#[test]
fn an_edit_to_a_live_folder_or_its_library_counts_at_the_next_call() {
    let world = World::new();
    let code = "import words\ncalls = []\ndef run(**_):\n    calls.append(1)\n    return [words.WORD, len(calls)]\n";
    let speaker = Skill::function("speaker@1.0.0", code).needs("words");
    speaker.write_to(&world.project.join("skills/speaker"));
    world.write("skills/words/skill.json", r#"{"name": "words", "kind": "library", "description": "Words."}"#);
    world.write("skills/words/__init__.py", "WORD = 'first'\n");
    world.run(["install", "./skills"]).ok();
    let mut client = Mcp::start(&world, NEW, &[]);
    let mut said = || client.call("speaker", json!({}));

    assert_eq!(said()["data"], json!(["first", 1]));
    world.write("skills/speaker/output.csv", "1,2");
    assert_eq!(said()["data"], json!(["first", 2]));
    world.write("skills/words/__init__.py", "WORD = 'second'\n");
    assert_eq!(said()["data"], json!(["second", 1]));
    world.write("skills/speaker/skill.py", "def run(**_):\n    return ['third']\n");
    assert_eq!(said()["data"], json!(["third"]));
    let stricter = speaker.key("parameters", json!({ "type": "object", "required": ["id"] }));
    stricter.write_to(&world.project.join("skills/speaker"));
    assert_eq!(said()["error"]["code"], "INVALID_PARAMS");
}

#[test]
fn lists_follow_edits_to_live_folders_with_no_call() {
    let world = World::new();
    let adder = echo("adder@1.0.0").key("parameters", json!({ "$ref": "../../shared.json" }));
    let share = |name: &str| world.write("shared.json", json!({ "properties": { name: {} } }).to_string());
    let guide =
        |topic: &str| world.write("skills/guide/SKILL.md", format!("---\nname: guide\ndescription: {topic}\n---\n"));
    adder.write_to(&world.project.join("skills/adder"));
    share("a");
    guide("Horses.");
    world.run(["install", "./skills"]).ok();
    let mut client = Mcp::start(&world, OLD, &[]);

    share("other");
    client.wait_for("method", "notifications/tools/list_changed");
    let tools = client.ask("tools/list", json!({}));
    assert_eq!(tools["result"]["tools"][0]["inputSchema"]["properties"], json!({ "other": {} }));
    guide("Zebras, too.");
    assert_eq!(client.ask("prompts/list", json!({}))["result"]["prompts"][0]["description"], "Zebras, too.");

    world.write("skills/adder/skill.json", "{ half");
    assert!(client.call("adder", json!({}))["error"]["hint"].as_str().unwrap().contains("needs no install"));
    assert!(client.names("tools").is_empty());
    adder.write_to(&world.project.join("skills/adder"));
    assert_eq!(client.names("tools"), ["adder"]);
}

#[test]
fn a_live_template_counts_as_an_edit_and_a_skills_own_output_does_not() {
    let world = World::new();
    let code = "text, calls = open(__file__[:-8] + 'prompt.txt').read(), []\ndef run(**_):\n    calls.append(1)\n    \
                with open('writer/out/last.json', 'w') as out: out.write(str(calls))\n    return [text, len(calls)]\n";
    Skill::function("writer@1.0.0", code).write_to(&world.project.join("writer"));
    world.write("writer/prompt.txt", "first");
    world.write("writer/out/last.json", "");
    world.run(["install", "./writer"]).ok();
    world.run(["grant", "writer", "--write", "writer/out"]).ok();
    let mut client = Mcp::start(&world, NEW, &[]);
    let mut said = || client.call("writer", json!({}))["data"].take();

    assert_eq!([said(), said()], [json!(["first", 1]), json!(["first", 2])]);
    world.write("writer/prompt.txt", "second");
    assert_eq!(said(), json!(["second", 1]));
}

#[test]
fn a_grant_covers_what_takes_its_path_while_serving() {
    let code = "calls = []\ndef run(**_):\n    calls.append(1)\n    open('out/last', 'w').close()\n    \
                return [open('rates.txt').read(), open('data/in').read(), len(calls)]\n";
    let world = world_with([Skill::function("clerk@1.0.0", code)]);
    let shell = |line: &str| assert!(world.command("sh").args(["-c", line]).status().unwrap().success());
    shell("mkdir out data b && printf old > rates.txt && printf a > data/in && printf b > b/in");
    world.run(["grant", "clerk", "--read", "rates.txt", "--read", "data", "--write", "out"]).ok();
    // As in a fresh clone: git keeps no empty folder.
    shell("rmdir out");
    let mut client = Mcp::start(&world, NEW, &[]);
    let mut said = || client.call("clerk", json!({}));

    assert_eq!(said()["error"]["code"], "FILE_NOT_FOUND");
    shell("mkdir out");
    assert_eq!(said()["data"][0], "old");
    shell("printf new > next && mv next rates.txt");
    assert_eq!(said()["data"][0], "new");
    shell("mv data a && mv b data");
    let before = said()["data"].take();
    assert_eq!(before[1], "b");
    shell("printf edited > rates.txt");
    assert_eq!(said()["data"], json!(["edited", "b", before[2].as_u64().unwrap() + 1]));
}

#[test]
fn it_runs_from_a_read_only_copy_with_no_home_cache_or_registry() {
    let original = world_with([echo("echo@1.0.0"), Skill::new("guide@1.0.0")]);
    let world = original.project("image");
    let shell = |line: &str| assert!(world.command("sh").args(["-c", line]).status().unwrap().success());
    shell("cp -R ../project/. . && rm -rf ../project ../home");
    // Permissions do not bind root, but a file in a folder's place does.
    shell("touch .skillpkg/.calls && rm -rf .skillpkg/.toolchains && touch .skillpkg/.toolchains && chmod -R a-w .");
    let before = files_in(&world.path(""));

    let mut command = world.skillpkg(["serve"]);
    let mut client = Mcp::spawn(command.env_remove("HOME").env_remove("SKILLPKG_HOME").env_remove("USER"), NEW);
    assert_eq!(client.call("echo", json!({ "text": "hi" }))["data"], json!({ "text": "hi" }));
    let read = client.ask("resources/read", json!({ "uri": "skill://guide/SKILL.md" }));
    assert!(read["result"]["contents"][0]["text"].as_str().unwrap().contains("Steps of 1.0.0"));
    drop(client);
    assert!(files_in(&world.path("")) == before);
    shell("chmod -R u+w .");
}

#[test]
fn a_low_limit_on_open_files_does_not_limit_the_warm_skills() {
    let world = world_with((0..8).map(|n| echo(&format!("echo{n}@1.0.0"))));
    let mut shell = world.command("sh");
    let mut client = Mcp::spawn(shell.args(["-c", r#"ulimit -Sn 40; exec "$0" serve"#]).arg(program("skillpkg")), NEW);
    for n in 0..8 {
        assert_eq!(client.call(&format!("echo{n}"), json!({ "text": "" }))["error"], json!(null));
    }
}

#[test]
fn a_cancelled_call_is_logged_and_not_held_against_the_skill() {
    let waiting = Waiting::new();
    let mut client = Mcp::start(&waiting.world, OLD, &[]);
    let id = wait(&mut client, 0);
    eventually(|| waiting.started() == 1);
    client.write(json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": id } }));
    eventually(|| waiting.world.read(".skillpkg/.calls/dev.jsonl").contains("CALL_CANCELLED"));

    waiting.release();
    waiting.world.call("wait", json!({ "n": 1 }), &[]);
    let row = waiting.world.run(["stats", "wait", "--json"]).ok().json()["skills"][0].take();
    assert_eq!((&row["calls"], &row["success_rate"]), (&json!(2), &json!(1.0)), "{row}");
}

#[test]
fn calls_past_the_parallel_limit_wait_and_cancelling_frees_a_place() {
    let waiting = Waiting::new();
    let mut client = Mcp::start(&waiting.world, OLD, &["--max-parallel", "2"]);
    let first = [wait(&mut client, 0), wait(&mut client, 1)];
    eventually(|| waiting.started() == 2);
    let rest = [wait(&mut client, 2), wait(&mut client, 3)];
    client.ask("ping", json!({}));

    client.write(json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": first[0] } }));
    eventually(|| waiting.started() >= 3);
    // Time for a fourth to start, if it could.
    std::thread::sleep(std::time::Duration::from_millis(300));
    assert_eq!(waiting.started(), 3);

    waiting.release();
    drop(client.process.stdin.take());
    let mut answered: Vec<_> = std::iter::from_fn(|| client.receive())
        .inspect(|answer| assert_eq!(answer["result"]["isError"], false, "{answer}"))
        .map(|answer| answer["id"].as_u64().unwrap())
        .collect();
    answered.sort_unstable();
    assert_eq!(answered, [first[1], rest[0], rest[1]]);
}

#[test]
fn calls_in_flight_are_finished_and_logged_at_the_end_of_input_and_on_a_signal() {
    for by_signal in [false, true] {
        let waiting = Waiting::new();
        let mut client = Mcp::start(&waiting.world, NEW, &[]);
        client.send("subscriptions/listen", json!({ "notifications": { "toolsListChanged": true } }));
        let id = wait(&mut client, 7);
        if by_signal {
            eventually(|| waiting.started() == 1);
            terminate(&client.process);
        } else {
            drop(client.process.stdin.take());
            eventually(|| waiting.started() == 1);
        }
        waiting.release();
        assert_eq!(client.wait_for("id", id)["result"]["structuredContent"]["data"], 7);
        while client.receive().is_some() {}
        assert!(client.process.wait().unwrap().success());
        assert_eq!(waiting.world.read(".skillpkg/.calls/dev.jsonl").lines().count(), 1);
    }
}

#[test]
fn a_second_signal_does_not_wait_for_calls() {
    let waiting = Waiting::new();
    let mut client = Mcp::start(&waiting.world, NEW, &["--timeout-ms", "600000"]);
    let listening = client.send("subscriptions/listen", json!({ "notifications": { "toolsListChanged": true } }));
    wait(&mut client, 0);
    eventually(|| waiting.started() == 1);
    terminate(&client.process);
    client.wait_for("id", listening);
    terminate(&client.process);
    eventually(|| client.process.try_wait().unwrap().is_some());
    assert_eq!(client.process.wait().unwrap().code(), Some(1));
}

#[test]
fn the_printed_config_starts_the_same_server_from_any_folder() {
    let world = world_with([echo("echo@1.0.0"), echo("other@1.0.0")]);
    let config = world.run(["serve", "--print-config", "--only", "other"]).ok().json();
    let entry = &config["mcpServers"]["skillpkg"];
    let mut command = world.project("elsewhere").command(entry["command"].as_str().unwrap());
    command.args(entry["args"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()));
    assert_eq!(Mcp::spawn(&mut command, OLD).names("tools"), ["other"]);

    let secret = world.variable("SKILLPKG_SERVE_TOKEN", "sesame");
    let config = secret.run(["serve", "--print-config", "--http", "8700"]).ok().says("http://127.0.0.1:8700/mcp");
    assert!(!config.says("Bearer ${SKILLPKG_SERVE_TOKEN}").stdout.contains("sesame"));
}

#[test]
fn the_hint_in_an_envelope_names_the_project_that_is_served() {
    let world = world_with([echo("echo@1.0.0").key("level", json!("high"))]);
    let (elsewhere, project) = (world.project("elsewhere"), world.project.to_str().unwrap());
    let denied = Mcp::start(&elsewhere, NEW, &["--project", project]).call("echo", json!({ "text": "" }));
    let hint = format!("only the user can allow it, by running `skillpkg --project {project} grant echo`");
    assert_eq!(denied["error"]["hint"], hint);
    elsewhere.run(["call", "echo", "--project", project, "--args", r#"{"text": ""}"#]).failed().says(&hint);
}

#[test]
fn a_function_with_a_broken_schema_is_neither_listed_nor_found_and_that_is_said_once() {
    let world = world_with([echo("echo@1.0.0")]);
    let parameters = json!({ "type": "object", "properties": { "id": { "type": "text" } } });
    echo("broken@1.0.0").key("parameters", parameters).write_to(&world.project.join("broken"));
    world.run(["install", "./broken"]).ok();
    let mut client = Mcp::spawn(world.skillpkg(["serve"]).stderr(std::process::Stdio::piped()), NEW);
    assert_eq!([client.names("tools"), client.names("tools")], [["echo"], ["echo"]]);
    drop(client.process.stdin.take());
    let said = std::io::read_to_string(client.process.stderr.take().unwrap()).unwrap();
    assert_eq!(said.matches("`parameters` of `broken`").count(), 1, "{said}");

    let mut client = Mcp::start(&world, NEW, &["--discover"]);
    assert_eq!(client.call("find_skills", json!({ "query": "broken" }))["data"]["skills"], json!([]));
}

#[test]
fn only_limits_what_is_listed_called_and_read() {
    let world = world_with([echo("echo@1.0.0"), echo("hidden@1.0.0"), Skill::new("guide@1.0.0")]);
    world.run(["serve", "--only", "ecko"]).failed().says("did you mean `echo`?");
    let mut client = Mcp::start(&world, NEW, &["--only", "Echo"]);
    assert_eq!(client.names("tools"), ["echo"]);
    assert_eq!(client.call("echo", json!({ "text": "" }))["status"], "success");
    assert_eq!(client.ask("tools/call", json!({ "name": "hidden" }))["error"]["code"], -32602);
    assert_eq!(client.ask("resources/read", json!({ "uri": "skill://guide/SKILL.md" }))["error"]["code"], -32602);

    let mut client = Mcp::start(&world, NEW, &["--only", "echo", "--discover"]);
    assert_eq!(client.call("find_skills", json!({ "query": "hidden guide" }))["data"]["skills"], json!([]));
    for name in ["hidden", "guide"] {
        assert_eq!(client.call("call_skill", json!({ "name": name }))["error"]["code"], "SKILL_NOT_FOUND");
    }
}
