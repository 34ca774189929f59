//! Data of each format version, which every later release must open. A sample is never changed: a new format adds one.
//!
//! Each `tests/stored/*.tar.gz` holds a registry on disk, the key of its admin, and a project's settings and locks.

use crate::support::{Skill, World, files_in, repository};

#[test]
fn format_1_opens_whole() {
    let world = World::new();
    let sample = repository().join("tests/stored/1.tar.gz");
    assert!(world.command("tar").current_dir(world.path("")).arg("xzf").arg(sample).status().unwrap().success());
    let settings_and_locks = files_in(&world.project);

    let report = world.run(["registry", "verify", "--json"]).ok().json();
    assert_eq!(report["releases"], 5);
    for (env, skills) in
        [("dev", ["base@1.1.0", "guide@1.0.0", "manual@1.0.0"].as_slice()), ("staging", &["base@1.0.0", "guide@1.0.0"])]
    {
        world.run(["install", "--locked", "--env", env]).ok().says("is deprecated");
        world.run(["verify", "--env", env]).ok();
        assert_eq!(world.listed(env), skills);
    }
    assert!(world.read(".skillpkg/dev/base/SKILL.md").contains("Steps of 1.1.0."));
    world.run(["info", "base@1.2.0"]).ok().says("yanked");
    let now = files_in(&world.project);
    assert!(settings_and_locks.iter().all(|(path, bytes)| now[path] == *bytes));

    world.publish([Skill::new("base@1.3.0")]).ok();
}
