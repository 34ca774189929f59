//! `skillpkg.toml`, `config.toml`, locks and `skills-lock.json`, as editors save them and as people type them.

use crate::support::{Skill, World, files_in, write};

fn published() -> World {
    let world = World::with_registry();
    world.publish(["text@1.0.0", "text@1.1.0", "table@1.0.0"].map(Skill::new)).ok();
    world
}

fn savings(text: &str) -> [Vec<u8>; 4] {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    [
        text.replace('\n', " \t\n").trim_end().into(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        windows.into(),
    ]
}

#[test]
fn every_file_reads_the_same_however_it_was_saved() {
    let world = published();
    world.run(["install", "text@1.0.0"]).ok();
    let (settings, lock) = (format!("# Навыки 技能\n{}", world.read("skillpkg.toml")), world.read("skillpkg.dev.lock"));
    let config = format!("[registries]\ndefault = '{}'\n", world.registry().display());
    let theirs = r#"{"version": 1, "skills": {"notes": {"source": ".\\My Skills\\notes", "sourceType": "local"}}}"#;
    for index in 0..4 {
        let user = world.variable("SKILL_REPO_URL", "").user(&format!("user{index}"));
        write(&user.home.join("config.toml"), &savings(&config)[index]);
        let clone = user.project(&format!("a clone, 第{index}"));
        clone.write("skillpkg.toml", &savings(&settings)[index]);
        clone.write("skillpkg.dev.lock", &savings(&lock)[index]);
        clone.run(["install", "--locked"]).ok();
        assert_eq!(files_in(&clone.project)["skillpkg.dev.lock"], savings(&lock)[index]);
        clone.run(["install", "text@^1.1"]).ok();
        assert!(clone.read("skillpkg.toml").starts_with("# Навыки 技能"));
        clone.run(["rollback", "dev"]).ok();
        assert_eq!(clone.read("skillpkg.dev.lock"), lock);

        let moved = user.project(&format!("moved{index}"));
        Skill::new("notes@1.0.0").write_to(&moved.project.join("My Skills/notes"));
        moved.write("skills-lock.json", &savings(theirs)[index]);
        moved.run(["init"]).ok();
        assert_eq!(moved.read("skillpkg.toml"), "[skills]\nnotes = { path = \"My Skills/notes\" }\n");
    }
}

#[test]
fn case_spaces_and_backslashes_give_the_clean_result() {
    let world = published().variable("SKILL_REPO_URL", "");
    let clean = "agents = ['claude-code', 'my tools/skills']\n[registries]\ndefault = '../registry.git'\n\
        [skills]\ntext = '^1'\nnotes = { path = 'Мои навыки/notes' }\n[env.prod]\n[env.eu]\nfrom = 'staging'\n";
    let typed = "agents = [' Claude Code', 'my tools\\skills']\n[registries]\nDefault = ' ..\\registry.git '\n\
        [skills]\n'TEXT ' = ' ^1 '\nnotes = { path = 'Мои навыки\\notes ' }\n[env.Prod]\n[env.eu]\nfrom = 'Staging'\n";
    let [clean, typed] = [("clean", clean), ("typed", typed)].map(|(name, settings)| {
        let world = world.project(name);
        Skill::new("notes@1.0.0").write_to(&world.project.join("Мои навыки/notes"));
        world.write("skillpkg.toml", settings);
        for args in [&["install"][..], &["promote", "STAGING"], &["promote", "eu"]] {
            world.run(args).ok();
        }
        let mut files = files_in(&world.project);
        files.retain(|path, _| path != "skillpkg.toml" && !path.starts_with(".skillpkg/.state/"));
        (files, world.run(["list", "--all"]).ok().stdout)
    });
    assert_eq!(clean, typed);

    let world = world.project("typed");
    world.run(["install", ".\\Мои навыки\\notes", "--registry", "../registry.git"]).ok();
    assert!(world.read("skillpkg.toml").contains("Default = \"../registry.git\""));
}

#[test]
fn a_slip_is_named_with_its_line() {
    let world = published();
    for (text, line, cause) in [
        ("[skils]\n", 1, "`skils`"),
        ("[Skills]\n", 1, "`Skills`"),
        ("\nsandbx = false\n", 2, "`sandbx`"),
        ("\nformat = 2\n", 2, "upgrade skillpkg"),
        ("\nagents = ['claud']\n", 2, "did you mean `claude`"),
        ("\nagents = ['..\\skills']\n", 2, "not a folder inside"),
        ("[skills]\n\ntext = { verison = '^1' }\n", 3, "`verison`"),
        ("[skills.text]\n\nverison = '^1'\n", 3, "`verison`"),
        ("[skills]\ntext = 'one'\n", 2, "`one` is not a version range"),
        ("[skills]\ntext = 1.0\n", 2, "in quotes"),
        ("[skills]\ntext = “^1”\n", 2, "curly quote"),
        ("[skills]\ntext =\u{a0}'^1'\n", 2, "unusual space"),
        ("[skills]\ntext = '1'\n'my skill' = '1'\n", 3, "not a name"),
        ("[skills]\na-b = '1'\na_b = '2'\n", 3, "is listed twice"),
        ("[skills]\nx = { path = \"mocks\\notes\" }\n", 2, "write `/`"),
        ("[skills]\nx = { path = 'C:\\skills\\x' }\n", 2, "relative to the project"),
        ("[skills]\nx = { path = '~/x' }\n", 2, "relative to the project"),
        ("[skills]\n[env.dev.skills]\nx = { path = 'nowhere' }\n", 3, "does not exist"),
        ("[registries]\ndefualt = '../other'\n", 2, "none named `default`"),
        ("[registries]\nother = 'ftp://host'\n", 2, "`ftp://`"),
        ("[registries]\nother = { url = '../other', di = '' }\n", 2, "`di`"),
        ("[env.dev]\nfrom = 'prod'\n", 2, "back to itself"),
        ("[env.eu]\nfrom = 'prd'\n", 2, "did you mean `prod`"),
        ("[env.eu]\nform = 'prod'\n", 2, "`form`"),
        ("[env.prod.skills]\ntext = { pth = 'x' }\n", 2, "`pth`"),
        ("[env.prod]\ngate = { min_calls = 5 }\n", 2, "`min_calls`"),
        ("[env.prod]\ngate = { min-success = 95 }\n", 2, "between 0 and 1"),
        ("[env.prdo]\ngate = { min-calls = 5 }\n", 2, "did you mean `prod`"),
        ("[grants.text]\nnetwrk = true\n", 2, "`netwrk`"),
        ("[env.prod.grants.text]\nenable = false\n", 2, "`enable`"),
    ] {
        world.write("skillpkg.toml", text);
        world.refused(["install"]).says(&format!("skillpkg.toml:{line}")).says(cause);
    }
    for (text, meant) in
        [("[grants.txet]\n", "text"), ("[env.prod.grants.txet]\n", "text"), ("[env.prdo.skills]\n", "prod")]
    {
        world.write("skillpkg.toml", format!("[skills]\ntext = '1'\n{text}"));
        world.run(["install"]).ok().says("skillpkg.toml:3").says(&format!("did you mean `{meant}`"));
    }
    let world = world.variable("SKILL_REPO_URL", "").project("other");
    for (text, cause) in [("\n[registry]\n", "`registry`"), ("[registries]\ndefalt = 'x'\n", "none named `default`")] {
        write(&world.home.join("config.toml"), text);
        world.refused(["install", "text"]).says("config.toml:2").says(cause);
    }
}

#[test]
fn edits_keep_the_comments_above_and_inside_an_entry() {
    let world = published();
    for (before, args, after) in [
        (
            "[skills]\n# Writing\ntext = '1' # why\n# old = '1'\ntable = '1'\n\n[env.qa]\n",
            &["remove", "text", "table"][..],
            "[skills]\n# Writing\n# old = '1'\n\n[env.qa]\n",
        ),
        (
            "[skills]\ntable = '1'\n\n# Writing\ntext = '1'\n",
            &["remove", "text"],
            "[skills]\ntable = '1'\n\n# Writing\n",
        ),
        (
            "# Ours\n[skills.text]\n# Held back\nversion = '1.0.0' # for now\n",
            &["install", "text@^1.1"],
            "# Ours\n[skills.text]\n# Held back\nversion = \"^1.1\" # for now\n",
        ),
        ("skills = { text = '1' } # All\n", &["install", "text@^1.1"], "skills = { text = \"^1.1\" } # All\n"),
    ] {
        for end in ["\n", "\r\n"] {
            world.write("skillpkg.toml", before.replace('\n', end));
            world.run(args).ok();
            assert_eq!(world.read("skillpkg.toml"), after.replace('\n', end));
        }
    }
}

#[test]
fn an_ignore_file_keeps_its_line_ends() {
    let world = published();
    world.write(".agents/skills/.gitignore", "*.log\r\n");
    world.run(["install", "text"]).ok();
    let ignore = world.read(".agents/skills/.gitignore");
    assert!(ignore.contains("\r\n/text\r\n") && !ignore.replace("\r\n", "").contains('\n'), "{ignore}");
    world.run(["remove", "text"]).ok();
    assert_eq!(world.read(".agents/skills/.gitignore"), "*.log\r\n");
}

#[test]
fn a_registry_may_be_named_after_the_default() {
    let world = published().variable("SKILL_REPO_URL", "");
    for name in ["default-eu", "eu_default", "default2"] {
        let world = world.project(name);
        world.write("skillpkg.toml", format!("[registries]\n{name} = '../registry.git'\n"));
        world.run(["install", "text", "--registry", name]).ok();
    }
}
