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
    let file = fs_err::read_dir(&folder).unwrap().next().unwrap().unwrap().path();
    let whole = fs_err::read(&file).unwrap();
    for damaged in [b"{", &whole[..whole.len() / 2]] {
        write(&file, damaged);
        assert_eq!(found(&world, &["--limit", "99"]).len(), 40);
        assert!(fs_err::metadata(&file).unwrap().len() > damaged.len() as u64);
    }
    fs_err::remove_dir_all(&folder).unwrap();
    write(&folder, "not a folder");
    assert_eq!(found(&world, &["skill7"])[0], "skill7@1.1.0");
}

/// A skill with no body, so that a server knows no more of it than its log says.
fn bodiless(number: usize, major: usize) -> Skill {
    let words = ["mail", "tables", "charts", "invoices", "routes", "notes", "合同"];
    let seed = number * major;
    let text: Vec<_> = (0..=seed % 4).map(|at| words[(seed * 3 + at * at) % 7]).collect();
    let skill = Skill::function(&format!("tool-{number}@{major}.0.0"), "def run():\n    return {}\n")
        .key("description", json!(format!("Handles {}", text.join(" "))))
        .key("meta", json!({ "tags": [words[seed % 5]] }));
    if seed % 4 == 1 && number > 0 { skill.needs("tool-0@^1") } else { skill }
}

#[test]
fn a_saved_index_answers_as_a_server_does() {
    let world = World::with_registry();
    world.publish((0..300).map(|number| bodiless(number, 1))).ok();
    let server = Server::start(&world, &world.registry());
    let others = [server.url.clone(), format!("git+file://{}", world.registry().display())];
    let compare = || {
        for question in [
            "search --limit 30",
            "search handle --limit 400",
            "search mail chart 合 --limit 7",
            "search tool_17",
            "search notes --tag MAIL --owner home",
            "info tool-0 --dependents",
        ] {
            let ask = |more: &[&str]| {
                let json = world.run(question.split(' ').chain(["--json"]).chain(more.iter().copied())).ok().json();
                ["results", "total", "dependents"].map(|key| json[key].clone())
            };
            let on_disk = ask(&[]);
            assert!(on_disk.iter().any(|it| it[0].is_object()), "{question}");
            others.iter().for_each(|url| assert_eq!(ask(&["--registry", url]), on_disk, "{question} at {url}"));
        }
    };
    compare();
    world.publish((1..320).step_by(16).map(|number| bodiless(number, 2))).ok();
    world.run(["yank", "tool-299@1.0.0"]).ok();
    world.run(["deprecate", "tool-10", "--reason", "too slow"]).ok();
    compare();
}

#[test]
fn a_tarball_that_could_not_be_read_is_indexed_with_the_next_commit() {
    let world = stocked();
    let listing = world.git(&world.registry(), ["ls-tree", "-r", "--object-only", "main:packages"]);
    let tarballs = listing.lines().map(|id| world.registry().join("objects").join(&id[..2]).join(&id[2..]));
    let tarballs: Vec<_> = tarballs.map(|path| (path.clone(), path.with_extension("away"))).collect();
    tarballs.iter().for_each(|(path, away)| fs_err::rename(path, away).unwrap());
    let server = Server::start(&world, &world.registry());
    let world = world.variable("SKILL_REPO_URL", &server.url);
    assert_eq!((found(&world, &["extract"]), found(&world, &["rotate"])), (vec!["tables@1.0.0".to_owned()], vec![]));

    tarballs.iter().for_each(|(path, away)| fs_err::rename(away, path).unwrap());
    world.publish([Skill::new("other@1.0.0")]).ok();
    assert_eq!(found(&world, &["rotate"]), ["tables@1.0.0"]);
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
