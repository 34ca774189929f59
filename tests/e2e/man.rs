//! The manual pages that the programs write, as `groff` sets them.

use std::path::Path;

use crate::support::{Outcome, World, installed, program};

fn typeset(world: &World, page: &Path) -> String {
    // Long lines, so that no word is split; plain text, with no overstriking.
    let output = world.command("groff").args(["-man", "-Tutf8", "-rLL=2000n", "-P-cbou"]).arg(page).output();
    let outcome = Outcome::new(output.unwrap(), &world.path("")).ok();
    assert_eq!(outcome.stderr, "", "{}", page.display());
    // Some versions set these as typographers would.
    outcome.stdout.replace(['\u{2010}', '\u{2212}'], "-").replace('\u{2c6}', "^").replace('\u{2dc}', "~")
}

fn assert_holds_help(page: &str, help: &str) {
    let options = help.lines().map(str::trim).filter(|line| line.starts_with('-') && !line.starts_with("- "));
    let options = options.filter_map(|line| line.split([' ', ',']).find(|word| word.starts_with("--")));
    let examples = help.lines().skip_while(|line| !line.starts_with("Example")).skip(1).map(str::trim);
    options.for_each(|option| assert!(page.contains(option), "`{option}` is missing from:\n{page}"));
    for example in examples {
        assert!(page.lines().any(|line| line.trim() == example), "`{example}` is not a line of:\n{page}");
    }
}

#[test]
fn each_command_has_a_page_with_its_options_and_examples() {
    if installed("groff").is_none() {
        return;
    }
    let world = World::new();
    let (folder, helps) = (world.project.join("man/man1"), world.helps());
    world.run(["man", "man/man1"]).ok();
    assert_eq!(fs_err::read_dir(&folder).unwrap().count(), helps.len());
    let top = typeset(&world, &folder.join("skillpkg.1"));
    for (words, help) in helps {
        let name = [&["skillpkg".to_owned()], &words[..]].concat().join("-");
        assert_holds_help(&typeset(&world, &folder.join(format!("{name}.1"))), &help);
        assert!(words.len() != 1 || top.contains(&format!("{name}(1)")), "`{name}` is missing from:\n{top}");
    }
}

#[test]
fn the_server_has_a_page() {
    if installed("groff").is_none() {
        return;
    }
    let world = World::new();
    let server = |args: &[&str]| {
        Outcome::new(world.command(program("skillpkg-server")).args(args).output().unwrap(), &world.path("")).ok()
    };
    server(&["--man", "man1"]);
    assert_holds_help(&typeset(&world, &world.project.join("man1/skillpkg-server.1")), &server(&["--help"]).stdout);
}
