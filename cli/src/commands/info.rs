use serde_json::{Value, json};
use skillpkg_format::log::{Published, RegistryLog, SkillLog};
use skillpkg_format::{Requirement, Result, error};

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
    let (name, ui) = (&args.skill.name, context.ui);
    let mut client = args.sources.client(context)?;
    // With no tarballs this is a sync that falls back on the cache.
    client.download(std::slice::from_ref(name), &[], &|_, _| Ok(()), ui)?;
    let is_cheap = client.is_server() && !client.is_offline();
    let mut dependents = match client.skill(name) {
        Some(_) if args.dependents => Some(skillpkg_ops::dependents(&mut client, name, ui)?),
        // Nobody asked, so neither a wait nor a failure is worth it.
        Some(_) if is_cheap => client.finder(ui).and_then(|finder| finder.dependents_at_hand(name)).unwrap_or_default(),
        _ => None,
    };
    let callers = dependents.as_ref().and_then(|_| skillpkg_ops::callers(&mut client, &args.skill, ui));
    let (log, registry) = client.skill(name).zip(client.registry()).ok_or_else(|| client.unknown_skill(name))?;

    let in_range = |it: &&Published| args.skill.range.as_ref().is_none_or(|range| range.matches(&it.release.version));
    let versions: Vec<_> = log.releases().iter().filter(in_range).collect();
    let shown = versions.iter().copied().max_by_key(|it| (it.yanked.is_none(), it.release.version.pre.is_empty()));
    let shown = shown.ok_or_else(|| {
        error!(NotFound, "no version of `{name}` matches `{}`", args.skill.range_or_any())
            .hint(format!("`skillpkg info {name}` lists them"))
    })?;
    let info = Info { log: &log, registry, shown, versions };
    let mut result = info.json();
    if let Some(dependents) = &mut dependents {
        dependents.retain(|user| info.versions.iter().any(|it| user.range.matches(&it.release.version)));
        result["dependents"] = json!(dependents);
    }
    result["projects"] = callers_json(callers.as_deref());
    ui.result(&result, || {
        ui.out(info.text());
        if let Some(dependents) = &dependents {
            ui.out(Text::new());
            show_dependents(&args.skill, dependents, ui);
        }
        show_callers(&args.skill, callers.as_deref(), ui);
    });
    Ok(())
}

struct Info<'a> {
    log: &'a SkillLog,
    registry: &'a RegistryLog,
    /// The release that is described in full.
    shown: &'a Published,
    /// Lowest first.
    versions: Vec<&'a Published>,
}

impl Info<'_> {
    fn owners(&self) -> Vec<String> {
        self.log.owners().iter().map(|key| self.registry.name_of(key)).collect()
    }

    fn json(&self) -> Value {
        let version = |published: &&Published| {
            let (release, deprecation) = (&published.release, self.log.deprecation(&published.release.version));
            json!({
                "version": release.version,
                "yanked": published.yanked.is_some(),
                "deprecated": deprecation.is_some(),
                "yank": published.yanked,
                "deprecation": deprecation,
                "published": published.time,
                "signer": self.registry.name_of(&published.signer),
                "digest": release.digest,
                "size": release.size,
                "dependencies": release.dependencies,
            })
        };
        let release = &self.shown.release;
        json!({
            "name": self.log.name(),
            "version": release.version,
            "kind": release.kind,
            "description": release.description,
            "keywords": release.keywords,
            "tags": release.tags,
            "dependencies": release.dependencies,
            "owners": self.owners(),
            "registry": self.registry.id(),
            "versions": self.versions.iter().map(version).collect::<Vec<_>>(),
        })
    }

    fn text(&self) -> Text {
        let release = &self.shown.release;
        let needs: Vec<_> = release.dependencies.iter().map(|(name, range)| format!("{name}@{range}")).collect();
        let mut facts = Table::new::<&str>([]);
        for (label, values) in [
            ("kind", &[release.kind.to_string()][..]),
            ("owners", &self.owners()),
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
        for published in self.versions.iter().rev() {
            let (day, signer) = (published.time.strftime("%F"), self.registry.name_of(&published.signer));
            versions.row([(&published.release.version).into(), day.into(), signer.into(), self.state(published)]);
        }
        let title = Text::new().styled(BOLD, format_args!("{} {}", self.log.name(), release.version));
        let title = match self.log.deprecation(&release.version) {
            Some(flag) => title.styled(YELLOW, format_args!(" {}", flag.notice())),
            None => title,
        };
        title
            .plain(format_args!("\n{}\n\n", release.description.trim()))
            .then(facts.into())
            .plain("\n\n")
            .then(versions.into())
    }

    fn state(&self, published: &Published) -> Cell {
        match (&published.yanked, self.log.deprecation(&published.release.version)) {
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
}
