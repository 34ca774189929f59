use super::{Scratch, assert_says, md, paths};
use crate::skill::{Skill, discover};
use crate::{Name, Silent};

fn names(skills: &[Skill]) -> String {
    skills.iter().map(|skill| skill.name.as_str()).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_name_is_the_manifests_or_else_the_folders() {
    let scratch = Scratch::of(&[
        ("a/SKILL.md", &md("_River-Maps_")),
        ("-Tide & Moon (2)/SKILL.md", &md("Tide Tables")),
        ("plain/SKILL.md", "No front matter."),
        ("地图/SKILL.md", &md("地图")),
    ]);
    let (found, _) = scratch.discover("");
    assert_eq!(names(&found.skills), "plain river-maps tide-moon-2");
    assert_says(found.failed[0].error.hint.as_ref().unwrap(), "--name");
}

#[test]
fn a_new_name_needs_exactly_one_skill() {
    let scratch = Scratch::of(&[("地图/SKILL.md", &md("地图")), ("地图/inner/SKILL.md", &md("inner"))]);
    let name: Name = "maps".parse().unwrap();
    let renamed = |path| discover(&[scratch.path(path)], Some(&name), &Silent);
    assert!(renamed("").skills.is_empty());
    assert_says(&renamed("").failed[0].error.message, "there are 2");
    assert_eq!(names(&renamed("地图/inner").skills), "maps");
    assert_eq!(paths(&renamed("地图/SKILL.md").skills[0]), "SKILL.md inner/SKILL.md");
    assert_eq!(Skill::read(&scratch.path("地图/inner"), &scratch.path(""), Some(&name), &Silent).unwrap().name, name);
}

#[test]
fn copies_and_aliases_count_once_and_installed_skills_not_at_all() {
    let scratch = Scratch::of(&[
        (".agents/a/SKILL.md", &md("a")),
        ("skills/deep/a/SKILL.md", &md("a")),
        ("alias/SKILL.md", "-> ../skills/deep/a/SKILL.md"),
        ("linked", "-> skills/deep/a"),
        (".skillpkg/dev/b/SKILL.md", &md("b")),
        (".agents/b", "-> ../.skillpkg/dev/b"),
        ("node_modules/c/SKILL.md", &md("c")),
        ("drafts/d/SKILL.md", &md("d")),
        (".skillignore", "drafts"),
    ]);
    assert_eq!((scratch.skill().folder, &*scratch.warnings()), (scratch.path("skills/deep/a"), ""));
    let globbed = [".agents/a", ".agents/b", ".skillignore", "skills", "skills/deep"].map(|path| scratch.path(path));
    let found = discover(&globbed, None, &Silent);
    assert_eq!((&*names(&found.skills), found.failed.len()), ("a", 0));
}

#[test]
fn one_name_may_have_several_versions_but_one_version_only_one_content() {
    let version = |number| format!("---\nname: a\nversion: {number}\n---\nText.");
    let scratch = Scratch::of(&[("old/SKILL.md", &version(1)), ("new/SKILL.md", &version(2))]);
    assert_eq!(names(&scratch.skills()), "a a");
    scratch.write("copy/SKILL.md", version(2));
    scratch.write("copy/extra", "");
    assert_eq!(scratch.faults(), "the folders that hold `a@2.0.0` differ: `copy` and `new` (at `extra`)");
}

#[test]
fn finding_nothing_is_a_failure_that_says_why() {
    let scratch = Scratch::of(&[("../.gitignore", "*.md"), ("SKILL.md", &md("a"))]);
    assert_says(&scratch.faults(), "there is no skill here");
    assert_says(&scratch.warnings(), ".gitignore` excludes it");
    assert_says(&scratch.discover("typo").0.failed[0].error.message, "no such file");
}
