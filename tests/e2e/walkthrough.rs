//! Pages of the manual whose commands really run.

use crate::support::{Outcome, World, files_in, program, read, repository, write};

/// One command of a page, with any comment after it, and what it did.
pub struct Step {
    pub command: String,
    pub outcome: Outcome,
}

/// Runs the `sh` blocks of `docs/<page>` in order, in a project that holds a copy of `skills/`. Every command must
/// succeed. Each has a shell of its own, so neither `cd` nor a variable lasts.
pub fn run_page(world: &World, page: &str) -> Vec<Step> {
    for (path, content) in files_in(&repository().join("skills")) {
        write(&world.project.join("skills").join(path.trim_end_matches('*')), content);
    }
    let path = format!("{}:{}", program("skillpkg").parent().unwrap().display(), std::env::var("PATH").unwrap());
    let text = read(&repository().join("docs").join(page)).replace("\\\n", "");
    let blocks = text.split("\n```sh\n").skip(1).map(|rest| rest.split_once("\n```").unwrap().0);
    let run = |command: &str| {
        let output = world.command("sh").env("PATH", &path).args(["-euc", command]).output().unwrap();
        let outcome = Outcome::new(output, &world.path(""));
        assert_eq!(outcome.code, Some(0), "{page}: {command}\n{outcome}");
        Step { command: command.to_owned(), outcome }
    };
    blocks.flat_map(str::lines).filter(|line| !line.trim().is_empty()).map(run).collect()
}

#[test]
fn calls_land_where_the_page_on_deprecation_says() {
    let world = World::new();
    let mut landings = Vec::new();
    for Step { command, outcome } in run_page(&world, "deprecation.md") {
        if command.starts_with("skillpkg call") {
            let (_, skill) = command.split_once("# ").expect("a comment names the skill that answers");
            let envelope = outcome.json();
            assert_eq!(envelope["meta"]["skill"], skill, "{command}");
            assert_eq!(envelope["data"]["total"], "104.70");
            landings.push(skill.to_owned());
        }
    }
    assert!(["order_query", "order_lookup"].iter().all(|skill| landings.iter().any(|it| it == skill)));
    assert_eq!(world.listed("prod"), ["order_lookup@1.0.0"]);
    let envelope = world.call("order_query", serde_json::json!({ "order_id": "ORD-1001" }), &["--env", "prod"]);
    assert_eq!(envelope["error"]["code"], "SKILL_NOT_FOUND");
}
