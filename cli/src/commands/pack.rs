use std::path::PathBuf;

use serde_json::json;
use skillpkg_format::Result;
use skillpkg_format::text::count;
use skillpkg_ops::Archive;

use crate::context::Context;
use crate::shared::options::PackOptions;
use crate::shared::tarballs::listing;

/// Write the tarballs that `publish` would send, and list their files
#[derive(clap::Args)]
#[command(after_help = "Example:\n  skillpkg pack skills/pdf2text --out dist")]
pub struct Args {
    #[command(flatten)]
    skills: PackOptions,

    /// The folder for the tarballs [default: .skillpkg/packed, which is never part of a skill]
    #[arg(long, short, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let ui = context.ui;
    let out = args.out.unwrap_or_else(|| context.named_folder().join(".skillpkg/packed"));
    let archives = skillpkg_ops::pack(&args.skills.paths.or_here(context), args.skills.name.as_ref(), &out, ui)?;
    let entry = |Archive { name, path, packed }: &Archive| {
        json!({
            "name": name,
            "version": packed.contents.manifest.version,
            "path": path.to_string_lossy(),
            "digest": packed.digest,
            "size": packed.size,
            "files": packed.contents.files,
        })
    };
    ui.result(&json!({ "packed": archives.iter().map(entry).collect::<Vec<_>>() }), || {
        for Archive { path, packed, .. } in &archives {
            let path = path.strip_prefix(".").unwrap_or(path);
            ui.out(listing(path.display(), packed.size, &packed.contents.files));
        }
        ui.status("Packed", count(archives.len(), "skill"));
    });
    Ok(())
}
