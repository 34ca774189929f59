use serde_json::json;
use skillpkg_format::Result;
use skillpkg_project::{Project, settings};

use crate::context::{Context, RegistryOption};

/// Start a project: write a skillpkg.toml
#[derive(clap::Args)]
#[command(after_help = "Example:\n  skillpkg init --registry https://skills.example.com")]
pub struct Args {
    #[command(flatten)]
    registry: RegistryOption,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let root = std::path::absolute(context.named_folder())?;
    let registry = context.registry_choice(&args.registry, true)?.flag_for_settings(&root)?;
    Project::create(&root, registry.as_deref())?;
    let path = root.join(settings::FILE);
    context.ui.result(&json!({ "path": path }), || context.ui.status("Created", path.display()));
    Ok(())
}
