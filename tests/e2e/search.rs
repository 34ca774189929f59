use serde_json::{Value, json};

use crate::support::{Server, Skill, World, files_in, write};

fn described(id: &str, description: &str, body: &str) -> Skill {
    let name = id.split('@').next().unwrap();
    Skill::new(id).file("SKILL.md", format!("---\nname: {name}\ndescription: {description}\n---\n\n{body}\n"))
}

fn stocked() -> World {
    let world = World::with_registry();
    let skills = [
        described("tables@1.0.0", "Extracts tables from PDF files", "Mind the rotated pages.")
            .key("meta", json!({ "tags": ["Office", "pdf"] })),
        described("forms@1.0.0", "Fills a PDF form", "").key("meta", json!({ "tags": ["pdf"] })).needs("tables@^1"),
        described("contracts@1.0.0", "从合同中提取关键字段", ""),
        described("weather@1.0.0", "查询城市的天气预报", ""),
    ];
    world.publish(skills).ok();
    world
}

fn found(world: &World, args: &[&str]) -> Vec<String> {
    let json = world.run(["search", "--json"].iter().chain(args)).ok().json();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    json["results"].as_array().unwrap().iter().map(|it| text(&it["name"]) + "@" + &text(&it["version"])).collect()
}

/// Runs `test` against a registry on disk, and against a server.
fn on_both(test: impl Fn(&World)) {
    test(&stocked());
    let world = stocked();
    let server = Server::start(&world, &world.registry());
    test(&world.variable("SKILL_REPO_URL", &server.url));
}

#[test]
fn words_tags_and_owners_find_skills() {
    on_both(|world| {
        assert_eq!(found(world, &["extracting", "a pdf's table"]), ["tables@1.0.0", "forms@1.0.0"]);
        assert_eq!(found(world, &["帮我提取这份合同的字段"])[0], "contracts@1.0.0");
        assert_eq!(found(world, &["--limit", "2"]), ["contracts@1.0.0", "forms@1.0.0"]);
        assert_eq!(found(world, &["--tag", "PDF", "--tag", "office"]), ["tables@1.0.0"]);
        assert_eq!(found(world, &["form & more=#", "--owner", "Home"]), ["forms@1.0.0"]);
        assert!(found(world, &["--owner", "nobody"]).is_empty());
        world.run(["search", "zebra"]).ok().says("no skill matches");
        world.run(["search", "--limit", "1"]).ok().says("showing 1 of 4 skills");
    });
}

#[test]
fn each_write_shows_in_the_next_answer() {
    on_both(|world| {
        let users = || world.run(["info", "tables", "--dependents", "--json"]).ok().json()["dependents"].clone();
        assert_eq!(users(), json!([{ "name": "forms", "version": "1.0.0", "range": "^1" }]));
        world.publish([described("forms@2.0.0", "Signs a document", "")]).ok();
        assert_eq!((found(world, &["sign"]), found(world, &["fill"])), (vec!["forms@2.0.0".to_owned()], vec![]));
        assert_eq!(users(), json!([]));

        world.run(["yank", "forms@2.0.0"]).ok();
        world.run(["yank", "weather@1.0.0"]).ok();
        let flag = ["--reason", "too slow", "--replacement", "forms@^1", "--sunset", "2999-01-01"];
        world.run(["deprecate", "tables"].iter().chain(&flag)).ok();
        assert_eq!(found(world, &["pdf tables"]), ["forms@1.0.0", "tables@1.0.0"]);
        assert!(found(world, &["weather"]).is_empty());
        world.run(["search", "tables"]).ok().says("too slow; use `forms@^1` instead; its sunset is 2999-01-01");
    });
}

#[test]
fn a_server_and_an_environment_search_the_body_too() {
    let world = stocked();
    let server = Server::start(&world, &world.registry());
    assert!(found(&world, &["rotate"]).is_empty());
    assert_eq!(found(&world, &["rotate", "--registry", &server.url]), ["tables@1.0.0"]);
    world.run(["install", "tables"]).ok();
    assert_eq!(found(&world, &["--installed", "rotate", "form"]), ["tables@1.0.0"]);
    assert!(found(&world, &["--installed", "--env", "prod"]).is_empty());
}

#[test]
fn saved_summaries_are_caught_up_and_may_be_damaged() {
    let world = World::with_registry();
    world.publish((0..40).map(|at| Skill::new(&format!("skill{at}@1.0.0")))).ok();
    assert_eq!(found(&world, &["skill7"])[0], "skill7@1.0.0");
    world.publish([Skill::new("skill7@1.1.0")]).ok();
    assert_eq!(found(&world, &["skill7"])[0], "skill7@1.1.0");

    let folder = world.home.join("cache/directories");
    assert_eq!(files_in(&folder).len(), 1);
    fs_err::read_dir(folder).unwrap().for_each(|file| write(&file.unwrap().path(), "{"));
    assert_eq!(found(&world, &["--limit", "99"]).len(), 40);
}

#[test]
fn a_static_server_cannot_be_searched() {
    let world = stocked();
    world.git(&world.path(""), ["clone", "--quiet", "registry.git", "checkout"]);
    let server = Server::static_files(&world.path("checkout"));
    world.refused(["search", "pdf", "--registry", &server.url]).says("static server, which cannot list or search");
}

#[test]
fn an_unused_embedded_registry_is_empty() {
    assert!(found(&World::new(), &["pdf"]).is_empty());
}
