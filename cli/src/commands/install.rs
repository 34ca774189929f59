use skillpkg_format::{Requirement, Result};
use skillpkg_project::settings::Want;
use skillpkg_project::{Addition, InstallOptions};

use super::changing::{ChangeOptions, EnvOption, SourceOptions};
use crate::context::Context;

/// Install the project's skills, or add new ones
///
/// With no SPEC, the environment's folder is made to match its lock. Each SPEC is added to `[skills]` in
/// skillpkg.toml, or with `--env E` to `[env.E.skills]`.
#[derive(clap::Args)]
#[command(visible_alias = "add")]
#[command(
    after_help = "Examples:\n  skillpkg install contract_field_extractor@^2\n  skillpkg install --env prod --locked"
)]
pub struct Args {
    /// NAME or NAME@RANGE
    #[arg(value_name = "SPEC")]
    specs: Vec<String>,

    #[command(flatten)]
    env: EnvOption,

    /// Fail rather than write the lock
    #[arg(long, visible_alias = "frozen", conflicts_with = "specs")]
    locked: bool,

    #[command(flatten)]
    sources: SourceOptions,

    #[command(flatten)]
    change: ChangeOptions,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let mut session = args.sources.open(args.env.env.as_ref(), context)?;
    let plan = if args.locked || (args.specs.is_empty() && args.sources.registry.registry.is_none()) {
        session.plan_sync(args.locked)?
    } else {
        let addition = |spec: &String| {
            let Requirement { name, range } = spec.parse()?;
            Ok(Addition { name, want: range.map(|range| Want::Registry { range, registry: None }) })
        };
        session.plan_add(args.specs.iter().map(addition).collect::<Result<_>>()?, args.env.scope())?
    };
    let options = InstallOptions { exact: args.locked, ..args.change.install_options() };
    args.change.apply(&mut session, plan, options, context)
}
