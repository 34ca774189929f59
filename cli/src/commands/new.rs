use std::path::PathBuf;

use serde_json::json;
use skillpkg_format::{Observer, Result};
use skillpkg_ops::Template;

use crate::context::Context;

/// Start a skill that works as it is
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  skillpkg new release-notes\n  skillpkg new skills/word_count --kind python")]
pub struct Args {
    /// The skill's name, or a path that ends in it
    #[arg(value_name = "NAME")]
    folder: PathBuf,

    /// What sort of skill
    #[arg(long, default_value = "instructions")]
    kind: Kind,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    /// A SKILL.md that an agent reads
    Instructions,
    /// A Python function that an agent calls
    #[value(alias = "function")]
    Python,
    /// A JavaScript function that an agent calls
    Node,
    /// Python that other skills import
    Library,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let (ui, folder) = (context.ui, context.named_folder().join(args.folder));
    let folder = folder.strip_prefix(".").ok().filter(|it| !it.as_os_str().is_empty()).unwrap_or(&folder);
    let template = match args.kind {
        Kind::Instructions => Template::Instructions,
        Kind::Python => Template::Python,
        Kind::Node => Template::Node,
        Kind::Library => Template::Library,
    };
    let (name, files) = skillpkg_ops::new_skill(folder, template, ui)?;
    let files: Vec<_> = files.iter().map(|file| file.to_string_lossy()).collect();
    ui.result(&json!({ "name": name, "path": folder.to_string_lossy(), "files": files }), || {
        files.iter().for_each(|file| ui.out(file));
        ui.status("Created", format!("`{name}`"));
        ui.note(&format!("edit it, then run `skillpkg check`, `test` and `publish` in `{}`", folder.display()));
    });
    Ok(())
}
