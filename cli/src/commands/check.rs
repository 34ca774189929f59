use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use serde::Serialize;
use serde_json::Value;
use skillpkg_format::text::count;
use skillpkg_format::{Error, Result, error};
use skillpkg_ops::{CheckOptions, SearchOptions};
use skillpkg_quality::lint::Finding;

use crate::context::Context;
use crate::shared::options::{PackOptions, SourceOptions};
use crate::shared::tarballs::failures_json;
use crate::ui::{BOLD, Text, YELLOW, inert};

/// Find what `publish` would refuse, and what makes a skill hard for a model to pick or call
///
/// Each warning names its rule. A skill silences rules with `"lint": {"allow": [...]}` in its manifest, or with
/// `lint-allow` under `metadata` in its SKILL.md. Without the registry, the checks that need it are left out.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  skillpkg check\n  skillpkg check skills --strict")]
pub struct Args {
    #[command(flatten)]
    skills: PackOptions,

    /// Fail on warnings too
    #[arg(long)]
    strict: bool,

    /// Judge overlap with the registry's skills by meaning as well as by words
    #[arg(long, conflicts_with = "offline")]
    semantic: bool,

    #[command(flatten)]
    sources: SourceOptions,
}

#[derive(Serialize)]
struct Verdict<'a> {
    skills: usize,
    registry_checked: bool,
    errors: Value,
    warnings: &'a [Finding],
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let (mut client, ui) = (args.sources.client(context)?, context.ui);
    let paths = args.skills.paths.or_here(context);
    let search = SearchOptions { semantic: args.semantic.then(|| context.semantic_settings(false)).transpose()? };
    let options = CheckOptions { name: args.skills.name, search };
    let checked = skillpkg_ops::check(&mut client, &paths, &options, ui);

    let warnings = count(checked.warnings.len(), "warning");
    let is_clean = checked.errors.is_empty() && (!args.strict || checked.warnings.is_empty());
    let result = Verdict {
        skills: checked.skills,
        registry_checked: checked.registry_checked,
        errors: failures_json(&checked.errors),
        warnings: &checked.warnings,
    };
    ui.result(&result, || {
        checked.warnings.iter().for_each(|finding| ui.err(render(finding)));
        if is_clean {
            ui.status("Checked", format!("{}: {warnings}", count(checked.skills, "skill")));
        }
    });
    let faults = checked.errors.into_iter().map(|failed| failed.error).collect();
    Error::gather(faults, |count| format!("`publish` would fail with {count} errors"))?;
    match is_clean {
        true => Ok(()),
        false => Err(error!(Invalid, "`--strict` fails on {warnings}")
            .hint("fix them, or silence a rule by name: see `skillpkg check --help`")),
    }
}

/// The heading is styled here and the rest is plain, so that all of it passes through [`Text`].
fn render(finding: &Finding) -> Text {
    let path = finding.path.strip_prefix(".").unwrap_or(&finding.path).to_string_lossy();
    let heading = Level::WARNING.primary_title("");
    let group = match finding.source.as_ref().zip(finding.line) {
        Some((source, line)) => {
            // Spelling out a control code moves what follows it.
            let span = inert(&source[..finding.span.start]).len()..inert(&source[..finding.span.end]).len();
            let snippet = Snippet::source(inert(source)).line_start(line).path(path);
            heading.element(snippet.annotation(AnnotationKind::Primary.span(span)))
        }
        None => heading.element(Origin::path(path)),
    };
    let group: Group = group.elements(finding.fix.iter().map(|fix| Level::HELP.message(fix)));
    let rendered = Renderer::plain().term_width(120).render(&[group]);
    let body = rendered.split_once('\n').map_or("", |(_, body)| body);
    let label = Text::new().styled(YELLOW.bold(), format!("warning[{}]", finding.rule.name()));
    label.styled(BOLD, format!(": {}", finding.message)).plain(format!("\n{body}\n"))
}
