//! For each page with commands: what its text tells the reader to have, and what it says will happen.

use std::process::Command;

use serde_json::json;

use super::page::manual;
use super::reader::{Reader, Step, is_run};
use crate::support::{Server, Skill, World, repository};

macro_rules! walked {
    ($($function:ident: $path:literal,)+) => {
        const WALKED: &[&str] = &[$($path),+];

        mod runs {
            $(#[test]
            fn $function() {
                let mut reader = super::Reader::of($path);
                super::$function(&mut reader);
                reader.run_rest();
            })+
        }
    };
}

walked! {
    readme: "README.md",
    agents: "docs/agents.md",
    authoring: "docs/authoring.md",
    catalog: "docs/catalog.md",
    confinement: "docs/confinement.md",
    deprecation: "docs/deprecation.md",
    environments: "docs/environments.md",
    functions: "docs/functions.md",
    object_store: "docs/object-store.md",
    observing: "docs/observing.md",
    registry: "docs/registry.md",
    search: "docs/search.md",
    server: "docs/server.md",
    serving: "docs/serving.md",
    sources: "docs/sources.md",
    team: "docs/team.md",
    versions: "docs/versions.md",
}

#[test]
fn every_page_with_commands_is_walked() {
    for page in manual() {
        let has_commands = page.commands().iter().any(is_run);
        assert_eq!(has_commands, WALKED.contains(&page.path.as_str()), "{} and `walked!` disagree", page.path);
    }
}

/// Stands in for an example skill whose Python packages would have to be downloaded.
fn function(id: &str) -> Skill {
    Skill::function(id, "def run(**arguments):\n    return arguments\n")
}

fn install_everywhere(world: &World, skills: impl IntoIterator<Item = Skill>) {
    world.install(skills);
    world.run(["promote", "staging"]).ok();
    world.run(["promote", "prod"]).ok();
}

fn commit_all(world: &World, folder: &std::path::Path) {
    for args in [&["init"][..], &["add", "-A"], &["commit", "-m", "Start"]] {
        world.git(folder, args);
    }
}

fn step<'a>(steps: &'a [Step], words: &str) -> &'a crate::support::Outcome {
    &steps.iter().find(|step| step.command.contains(words)).unwrap_or_else(|| panic!("no `{words}` ran")).outcome
}

fn readme(reader: &mut Reader) {
    reader.copy("skills/commerce");
    reader.copy("skills/shared_schemas");
    function("contract_field_extractor@2.1.0").write_to(&reader.world.project.join("skills/contract"));
    reader.run_rest();
    assert!(reader.world.listed("prod").contains(&"contract_field_extractor@2.1.0".into()));
}

fn agents(reader: &mut Reader) {
    let world = &reader.world.clone();
    world.git(&world.project, ["init"]);
    world.publish([Skill::new("contract_field_extractor@2.1.0")]).ok();
    world.install([Skill::new("pdf@1.0.0")]);
    reader.run_rest();
    assert!(world.home.join(".claude/skills/contract_field_extractor/SKILL.md").is_file());
    assert!(world.git(&world.project, ["ls-files"]).contains(".agents/skills/pdf/SKILL.md"));
}

fn authoring(reader: &mut Reader) {
    assert!(step(&reader.run_rest(), "skillpkg check").stderr.contains("0 warnings"));
}

fn catalog(reader: &mut Reader) {
    reader.team_server();
    let token = step(&reader.run_rest(), "skillpkg token").stdout.clone();
    reader.world.user("visitor").variable("SKILLPKG_TOKEN", token.trim()).run(["search"]).ok();
}

fn confinement(reader: &mut Reader) {
    let web = function("web_extract@1.0.0").key("level", json!("medium")).key("permissions", json!(["network"]));
    install_everywhere(&reader.world, [web, function("pdf2text@1.0.0").key("permissions", json!(["read"]))]);
    reader.world.write("contracts/lease.pdf", "");
    reader.run_until("--revoke");
    assert_eq!(reader.world.call("web_extract", json!({}), &[])["status"], "success");
    reader.run_rest();
    assert_eq!(reader.world.call("web_extract", json!({}), &[])["error"]["code"], "PERMISSION_DENIED");
}

fn deprecation(reader: &mut Reader) {
    reader.copy("skills");
    let mut landings = Vec::new();
    for Step { command, outcome } in reader.run_rest() {
        if command.starts_with("skillpkg call") {
            let (_, skill) = command.split_once("# ").expect("a comment names the skill that answers");
            let envelope = outcome.json();
            assert_eq!(envelope["meta"]["skill"], skill, "{command}");
            assert_eq!(envelope["data"]["total"], "104.70");
            landings.push(skill.to_owned());
        }
    }
    assert!(["order_query", "order_lookup"].iter().all(|skill| landings.iter().any(|it| it == skill)));
    assert_eq!(reader.world.listed("prod"), ["order_lookup@1.0.0"]);
    let envelope = reader.world.call("order_query", json!({ "order_id": "ORD-1001" }), &["--env", "prod"]);
    assert_eq!(envelope["error"]["code"], "SKILL_NOT_FOUND");
}

fn environments(reader: &mut Reader) {
    let world = &reader.world.clone();
    world.publish([Skill::new("notes@1.0.0")]).ok();
    for args in [["install", "notes"], ["promote", "staging"], ["promote", "prod"]] {
        world.run(args).ok();
    }
    commit_all(world, &world.project);
    world.publish([Skill::new("notes@1.1.0")]).ok();
    reader.run_until("rollback prod");
    assert_eq!(world.listed("prod"), ["notes@1.1.0"]);
    reader.run_until("lock --locked");
    assert_eq!(world.listed("prod"), ["notes@1.0.0"]);
}

fn functions(reader: &mut Reader) {
    assert_eq!(step(&reader.run_rest(), "skillpkg call").json()["data"]["words"], 2);
    // The page's JavaScript is the same function, so it passes the same examples.
    fs_err::remove_file(reader.world.project.join("word_count/skill.py")).unwrap();
    reader.world.write("word_count/skill.mjs", &reader.page.blocks_in("js").next().unwrap().text);
    reader.world.run(["test", "word_count"]).ok().says("0 failed");
}

fn object_store(reader: &mut Reader) {
    let store = Server::spawn(Command::new("python3").arg(repository().join("tests/e2e/walkthrough/bucket.py")));
    reader.set("AWS_ENDPOINT_URL", &store.url);
    reader.run_until("--purge");
    reader.set("SKILL_REPO_URL", reader.world.path("srv/skills.git").to_str().unwrap());
    let publisher = reader.world.variable("AWS_ACCESS_KEY_ID", "key").variable("AWS_SECRET_ACCESS_KEY", "secret");
    publisher.publish([function("pdf2text@1.2.0")]).ok();
    let listing = || ureq::get(format!("{}/my-bucket/?prefix=skills/packages/", store.url)).call().unwrap();
    let holds_a_tarball = || listing().body_mut().read_to_string().unwrap().contains("<Key>");
    assert!(holds_a_tarball());
    reader.run_rest();
    assert!(!holds_a_tarball());
}

fn observing(reader: &mut Reader) {
    reader.team_server();
    install_everywhere(&reader.world, [function("orders@1.0.0")]);
    for env in ["dev", "prod"] {
        reader.world.call("orders", json!({}), &["--trace", "checkout-42", "--env", env]);
    }
    reader.run_rest();
    assert_eq!(reader.world.run(["info", "orders", "--json"]).ok().json()["projects"][0]["calls"], 1);
}

fn registry(reader: &mut Reader) {
    reader.copy("skills");
    reader.git_remote("team/skills.git");
    reader.git_remote("team/shared.git");
    reader.world.publish([Skill::new("notes@1.0.0")]).ok();
}

fn search(reader: &mut Reader) {
    let about = |id, description: &str| function(id).key("description", json!(description));
    let tables = about("pdf_tables@1.0.0", "Extracts the tables of a PDF.").key("meta", json!({ "tags": ["office"] }));
    reader.world = reader.world.user("data-team");
    install_everywhere(&reader.world, [tables, about("billing@1.0.0", "Sends invoices.")]);
    reader.run_rest().iter().for_each(|it| assert_ne!(it.outcome.stdout, "", "{} finds nothing", it.command));
}

fn server(reader: &mut Reader) {
    reader.copy("skills");
}

fn serving(reader: &mut Reader) {
    reader.world.install([function("orders@1.0.0")]);
    let printed = step(&reader.run_rest(), "--print-config").stdout.clone();
    let shown = &reader.page.blocks_in("json").find(|block| block.text.contains("mcpServers")).unwrap().text;
    let shown = shown.replace("/srv/agent", reader.world.project.to_str().unwrap());
    let [printed, shown] = [printed, shown].map(|text| serde_json::from_str::<serde_json::Value>(&text).unwrap());
    assert_eq!(printed["mcpServers"]["skillpkg"]["args"], shown["mcpServers"]["skillpkg"]["args"]);
}

fn sources(reader: &mut Reader) {
    let world = &reader.world.clone();
    let github = world.path("hosts/anthropics/skills");
    for name in ["pdf", "docx", "xlsx"] {
        Skill::new(&format!("{name}@1.0.0")).write_to(&github.join("skills").join(name));
    }
    commit_all(world, &github);
    Skill::new("notes@1.0.0").write_to(&world.project.join("my-skills/notes"));
    reader.run_until("skillpkg init");
    assert_eq!(world.listed("dev"), ["docx@1.0.0", "notes@1.0.0", "pdf@1.0.0"]);

    reader.world = world.project("from-npx");
    let pdf = json!({ "source": "anthropics/skills", "sourceType": "github", "skillPath": "skills/pdf/SKILL.md" });
    reader.world.write("skills-lock.json", json!({ "version": 1, "skills": { "pdf": pdf } }).to_string());
    reader.run_rest();
    assert_eq!(reader.world.listed("dev"), ["pdf@1.0.0"]);
}

fn team(reader: &mut Reader) {
    reader.team_server();
    reader.world.publish([function("pdf2text@1.0.0")]).ok();
    reader.copy("skills/commerce/order_lookup");
    reader.copy("skills/shared_schemas");
    reader.git_remote("skills.git");
    reader.world.run(["registry", "init", "git+ssh://git@git.example.com/skills.git"]).ok();
}

fn versions(reader: &mut Reader) {
    for (id, parameter) in [("order_query@1.0.0", "order_id"), ("order_query@2.0.0", "id")] {
        let parameters = json!({ "type": "object", "properties": { parameter: {} }, "required": [parameter] });
        reader.world.publish([function(id).key("parameters", parameters)]).ok();
    }
    assert!(step(&reader.run_rest(), "skillpkg diff").stdout.contains("breaking"));
}
