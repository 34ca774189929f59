use serde::Serialize;
use skillpkg_format::text::count;
use skillpkg_format::{Name, Result, error};
use skillpkg_ops::{TestOptions, Tested, Verdict};

use crate::context::Context;
use crate::shared::options::{SkillPaths, SourceOptions};
use crate::ui::{BOLD, DIM, GREEN, RED, Text, YELLOW};

/// Run skills' examples, and arguments at the edges of their schemas
///
/// Each skill runs confined, from the files that would be packed, with only the dependencies that it declares. Those
/// that are not under the paths come from the registry. Each request in `intent.examples` must find its skill among
/// the first five, in a search of these skills and the registry's.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  skillpkg test\n  skillpkg test skills --skill pdf2text")]
pub struct Args {
    #[command(flatten)]
    paths: SkillPaths,

    /// Test only these skills
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    skill: Vec<Name>,

    /// Also run the examples marked `live`, with the network and the secrets that the manifest names
    #[arg(long)]
    live: bool,

    #[command(flatten)]
    sources: SourceOptions,
}

#[derive(Serialize)]
struct Tally<'a> {
    skills: &'a [Tested],
    passed: usize,
    failed: usize,
    skipped: usize,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let (ui, (project, env)) = (context.ui, context.environment(None)?);
    let paths = args.paths.or_here(context);
    let registry = context.registry_choice(&args.sources.registry, args.sources.offline)?.settled(&project, &env)?;
    let host =
        skillpkg_runtime::Host { memo: Some(context.home()?.cache.join("toolchains")), ..context.host(&project) };
    let mut client = args.sources.client(context)?;
    let skills = skillpkg_ops::test(
        &mut client,
        &paths,
        &TestOptions { only: args.skill, live: args.live, registry, host },
        ui,
    )?;

    let number = |verdict| skills.iter().flat_map(|skill| &skill.trials).filter(|it| it.outcome == verdict).count();
    let [passed, failed, skipped] = [Verdict::Passed, Verdict::Failed, Verdict::Skipped].map(number);
    let summary = format!("{}: {passed} passed, {failed} failed, {skipped} skipped", count(skills.len(), "skill"));
    ui.result(&Tally { skills: &skills, passed, failed, skipped }, || {
        skills.iter().for_each(|skill| ui.out(describe(skill)));
        if failed == 0 {
            ui.status("Tested", &summary);
        }
    });
    if failed == 0 { Ok(()) } else { Err(error!(Invalid, "{summary}")) }
}

fn describe(skill: &Tested) -> Text {
    let passed = skill.trials.iter().filter(|trial| trial.outcome == Verdict::Passed).count();
    let failed = skill.trials.iter().any(|trial| trial.outcome == Verdict::Failed);
    let mark = if failed { Text::new().styled(RED, "FAIL") } else { Text::new().styled(GREEN, "ok  ") };
    let tally = if skill.trials.is_empty() {
        "nothing to run".into()
    } else {
        format!("{passed} of {} passed", skill.trials.len())
    };
    let heading = mark.plain(" ").styled(BOLD, &skill.name).styled(DIM, format!(" ({tally})"));
    skill.trials.iter().filter_map(|trial| Some((trial, trial.reason.as_ref()?))).fold(
        heading,
        |text, (trial, reason)| {
            let (style, word) = if trial.outcome == Verdict::Failed { (RED, "failed") } else { (YELLOW, "skipped") };
            text.plain(format!("\n     {} ", trial.label)).styled(style, word).plain(format!(": {reason}"))
        },
    )
}
