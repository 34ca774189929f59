use std::collections::BTreeSet;

use serde_json::json;
use skillpkg_format::lock::{Lock, LockedSkill, Route, route_of};
use skillpkg_format::{Name, Result};

use crate::context::Context;
use crate::shared::options::EnvOption;
use crate::ui::{DIM, Text};

/// Show which skill needs which
#[derive(clap::Args)]
#[command(after_help = "Example:\n  skillpkg tree --env staging")]
pub struct Args {
    #[command(flatten)]
    env: EnvOption,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let session = args.env.open(context)?;
    let lock = session.existing_lock()?;
    let node = |it: &LockedSkill| json!({ "name": it.name, "version": it.version, "direct": it.direct, "dependencies": it.dependencies });
    let skills: Vec<_> = lock.skills.iter().map(node).collect();
    context.ui.result(&json!({ "env": session.env.name, "skills": skills }), || {
        if skills.is_empty() {
            context.ui.err(format!("`{}` has no skills", session.env.name));
        }
        let mut shown = BTreeSet::new();
        for root in lock.skills.iter().filter(|skill| skill.direct) {
            context.ui.out(branch(&lock, root, "", &mut shown));
        }
        for route in &lock.routes {
            let past_alias = |route: &&Route| {
                route.target().filter(|to| lock.skill(to).is_none()).and_then(|to| route_of(&lock.routes, to))
            };
            let way: Vec<_> = std::iter::successors(Some(route), past_alias).collect();
            let Some(target) = way.last().and_then(|last| lock.skill(last.target()?)) else { continue };
            let from = Text::new().styled(DIM, way.iter().map(|it| format!("{} → ", it.from)).collect::<String>());
            context.ui.out(from.then(branch(&lock, target, "", &mut shown)));
        }
    });
    Ok(())
}

/// `skill` and, the first time that it appears, all below it.
fn branch<'a>(lock: &'a Lock, skill: &'a LockedSkill, indent: &str, shown: &mut BTreeSet<&'a Name>) -> Text {
    let mut text = Text::from(format!("{} {skill}", skill.name.base()));
    let children: Vec<_> = skill.dependencies.keys().filter_map(|name| lock.skill(name)).collect();
    if !shown.insert(&skill.name) && !children.is_empty() {
        return text.styled(DIM, " (shown above)");
    }
    for (index, child) in children.iter().enumerate() {
        let (fork, stem) = if index + 1 == children.len() { ("└── ", "    ") } else { ("├── ", "│   ") };
        let below = branch(lock, child, &format!("{indent}{stem}"), shown);
        text = text.plain("\n").styled(DIM, format!("{indent}{fork}")).then(below);
    }
    text
}
