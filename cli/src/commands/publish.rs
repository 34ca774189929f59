use serde_json::{Value, json};
use skillpkg_format::text::count;
use skillpkg_format::{Error, Result};
use skillpkg_ops::{Publication, PublishOptions, Released};

use crate::context::Context;
use crate::shared::options::{PackOptions, RegistryOption};
use crate::shared::tarballs::{failures_json, listing};
use crate::ui::{BOLD, GREEN, Text, Ui};

/// Sign and publish every skill under some folders, as one commit
///
/// A published version never changes: the same files again do nothing, and other files are refused. A skill that
/// states no version gets 1.0.0, and then the smallest bump that its change allows. A change that could break
/// a caller is refused without a major version.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  skillpkg publish skills --dry-run")]
pub struct Args {
    #[command(flatten)]
    skills: PackOptions,

    /// Make every check and list the files, but write nothing; read access is enough
    #[arg(long)]
    dry_run: bool,

    /// Publish the rest when a skill fails, except what depends on it; the exit code is still 1
    #[arg(long)]
    keep_going: bool,

    /// Write the smallest allowed version into each manifest whose own is taken or too small
    #[arg(long)]
    bump: bool,

    #[command(flatten)]
    registry: RegistryOption,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let (mut client, ui) = (args.registry.client(context)?, context.ui);
    let paths = args.skills.paths.or_here(context);
    let options = PublishOptions {
        dry_run: args.dry_run,
        keep_going: args.keep_going,
        bump: args.bump,
        uncompressed: false,
        name: args.skills.name,
    };
    let publication = skillpkg_ops::publish(&mut client, &paths, &options, ui)?;
    ui.result(&to_json(&publication, args.dry_run), || {
        show(&publication, args.dry_run, &client.location().to_string(), ui);
    });
    skillpkg_ops::warn_of_overlap(&mut client, &publication, ui);
    let nothing = if publication.published.is_empty() { ", so nothing was published" } else { "" };
    let faults = publication.failed.into_iter().map(|failed| failed.error).collect();
    Error::gather(faults, |count| format!("{count} skills failed{nothing}"))
}

fn to_json(publication: &Publication, dry_run: bool) -> Value {
    let entry = |skill: &Released| {
        let mut entry = json!({
            "name": skill.name,
            "version": skill.version,
            "path": skill.path.to_string_lossy(),
            "digest": skill.digest,
            "size": skill.size,
        });
        if dry_run {
            entry["files"] = json!(skill.files);
        }
        entry
    };
    json!({
        "published": publication.published.iter().map(entry).collect::<Value>(),
        "unchanged": publication.unchanged.iter().map(entry).collect::<Value>(),
        "failed": failures_json(&publication.failed),
        "dry_run": dry_run,
    })
}

fn show(publication: &Publication, dry_run: bool, registry: &str, ui: &Ui) {
    let release = |skill: &Released| format!("{}@{}", skill.name, skill.version);
    for skill in &publication.published {
        match dry_run {
            true => ui.out(listing(release(skill), skill.size, &skill.files)),
            false => ui.out(Text::new().styled(GREEN, "+ ").styled(BOLD, release(skill))),
        }
    }
    if !publication.published.is_empty() {
        let verb = if dry_run { "Would publish" } else { "Published" };
        ui.status(verb, format!("{} to {registry}", count(publication.published.len(), "skill")));
    }
    match &publication.unchanged[..] {
        [] => {}
        [skill] => ui.status("Unchanged", format!("{} is already published", release(skill))),
        skills => ui.status("Unchanged", format!("{} skills are already published", skills.len())),
    }
}
