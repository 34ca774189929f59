use serde_json::{Value, json};
use skillpkg_format::{Requirement, Result};
use skillpkg_ops::{Info, VersionInfo};

use crate::context::Context;
use crate::shared::options::SourceOptions;
use crate::shared::users::{callers_json, show_callers, show_dependents};
use crate::table::{Cell, Table};
use crate::ui::{BOLD, DIM, RED, Text, YELLOW};

/// Show a published skill and its versions
#[derive(clap::Args)]
#[command(after_help = "Example:\n  skillpkg info contract_field_extractor@^2")]
#[command(alias = "show")]
pub struct Args {
    /// The skill; a range narrows the versions shown
    #[arg(value_name = "NAME[@RANGE]")]
    skill: Requirement,

    /// List the skills that depend on it even without a server, which reads the registry's whole index
    #[arg(long, conflicts_with = "offline")]
    dependents: bool,

    #[command(flatten)]
    sources: SourceOptions,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let ui = context.ui;
    let info = skillpkg_ops::info(&mut args.sources.client(context)?, &args.skill, args.dependents, ui)?;
    ui.result(&to_json(&info), || {
        ui.out(describe(&info));
        if let Some(dependents) = &info.dependents {
            ui.out(Text::new());
            show_dependents(&args.skill, dependents, ui);
        }
        show_callers(&args.skill, info.callers.as_deref(), ui);
    });
    Ok(())
}

fn to_json(info: &Info) -> Value {
    let version = |VersionInfo { published, signer, deprecation }: &VersionInfo| {
        json!({
            "version": published.release.version,
            "yanked": published.yanked.is_some(),
            "deprecated": deprecation.is_some(),
            "yank": published.yanked,
            "deprecation": deprecation,
            "published": published.time,
            "signer": signer,
            "digest": published.release.digest,
            "size": published.release.size,
            "dependencies": published.release.dependencies,
        })
    };
    let release = &info.release;
    let mut result = json!({
        "name": info.name,
        "version": release.version,
        "kind": release.kind,
        "description": release.description,
        "keywords": release.keywords,
        "tags": release.tags,
        "dependencies": release.dependencies,
        "owners": info.owners,
        "registry": info.registry,
        "versions": info.versions.iter().map(version).collect::<Value>(),
    });
    if let Some(dependents) = &info.dependents {
        result["dependents"] = json!(dependents);
    }
    result["projects"] = callers_json(info.callers.as_deref());
    result
}

fn describe(info: &Info) -> Text {
    let release = &info.release;
    let needs: Vec<_> = release.dependencies.iter().map(|(name, range)| format!("{name}@{range}")).collect();
    let mut facts = Table::new::<&str>([]);
    for (label, values) in [
        ("kind", &[release.kind.to_string()][..]),
        ("owners", &info.owners),
        ("needs", &needs),
        ("keywords", &release.keywords),
        ("tags", &release.tags),
        ("digest", &[release.digest.to_string()]),
    ] {
        if !values.is_empty() {
            facts.row([Cell::styled(DIM, label), values.join(", ").into()]);
        }
    }
    let mut versions = Table::new(["version", "published", "by"]);
    for version @ VersionInfo { published, signer, .. } in info.versions.iter().rev() {
        let day = published.time.strftime("%F");
        versions.row([(&published.release.version).into(), day.into(), signer.into(), state(version)]);
    }
    let title = Text::new().styled(BOLD, format_args!("{} {}", info.name, release.version));
    let title = match &info.deprecation {
        Some(flag) => title.styled(YELLOW, format_args!(" {}", flag.notice())),
        None => title,
    };
    title
        .plain(format_args!("\n{}\n\n", release.description.trim()))
        .then(facts.into())
        .plain("\n\n")
        .then(versions.into())
}

fn state(version: &VersionInfo) -> Cell {
    match (&version.published.yanked, &version.deprecation) {
        (Some(yank), _) => {
            let state = if yank.security { "yanked for security" } else { "yanked" };
            let reason = yank.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
            Cell::styled(RED, format_args!("{}{reason}", if yank.purged { "purged" } else { state }))
        }
        (None, Some(flag)) => {
            let replacement = flag.replacement.as_ref().map(|it| format!("; use {it}")).unwrap_or_default();
            let sunset = flag.sunset.map(|day| format!("; sunset {day}")).unwrap_or_default();
            Cell::styled(YELLOW, format_args!("deprecated: {}{replacement}{sunset}", flag.reason))
        }
        (None, None) => "".into(),
    }
}
