use serde_json::json;
use skillpkg_format::Result;
use skillpkg_format::text::count;
use skillpkg_project::{Project, settings};

use crate::context::Context;
use crate::shared::options::RegistryOption;

/// Start a project: write a skillpkg.toml
///
/// The skills of a skills-lock.json in the same folder are taken over.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  skillpkg init --registry https://skills.example.com")]
pub struct Args {
    #[command(flatten)]
    registry: RegistryOption,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let root = context.new_project_root()?;
    let registry = context.registry_choice(&args.registry, true)?.flag_for_settings(&root)?;
    let imported = Project::create_importing(&root, registry.as_deref(), context.ui)?;
    let path = root.join(settings::FILE);
    context.ui.result(&json!({ "path": path.to_string_lossy(), "imported": imported }), || {
        context.ui.status("Created", path.display());
        if !imported.is_empty() {
            let skills = count(imported.len(), "skill");
            context.ui.status(
                "Imported",
                format!("{skills} from skills-lock.json: {}", context.ui.advice("run `skillpkg install`")),
            );
        }
    });
    Ok(())
}
