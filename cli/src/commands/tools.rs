use clap::builder::{PossibleValuesParser, TypedValueParser};
use skillpkg_format::{Name, Result, error};
use skillpkg_runtime::tools::{self, Format};

use crate::context::Context;
use crate::shared::options::EnvOption;

/// Print the installed function skills as tool definitions for a model's API
///
/// The output is the JSON list that the API takes as `tools`. A skill that the vendor would refuse is left out, with a
/// warning.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  skillpkg tools --format anthropic --env prod > tools.json")]
pub struct Args {
    /// Whose format
    #[arg(long, default_value = "mcp", value_parser = PossibleValuesParser::new(Format::NAMES).try_map(|it| it.parse::<Format>()))]
    format: Format,

    /// Only these skills
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = |typed: &str| tools::skill_name(typed).parse::<Name>())]
    only: Vec<Name>,

    #[command(flatten)]
    env: EnvOption,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let (project, env) = args.env.read(context)?;
    let catalog = skillpkg_ops::inspect(&project, &env, &context.host(&project))?.loaded();
    let mut offered = tools::offered(catalog.skills(), context.ui);
    if let Some(unknown) = args.only.iter().find(|name| offered.iter().all(|tool| tool.skill != **name)) {
        return Err(error!(NotFound, "`{}` offers no function skill named `{unknown}`", env.name)
            .hint(format!("`skillpkg list{}` shows each skill's kind", env.option()))
            .suggest(unknown.as_str(), offered.iter().map(|tool| &tool.skill)));
    }
    offered.retain(|tool| args.only.is_empty() || args.only.contains(&tool.skill));
    context.ui.json(&tools::render(&offered, args.format, context.ui));
    Ok(())
}
