use std::path::PathBuf;

use indicatif::HumanBytes;
use serde_json::json;
use skillpkg_format::tarball::FileRecord;
use skillpkg_format::text::count;
use skillpkg_format::{Name, Result};
use skillpkg_ops::Archive;

use crate::context::Context;
use crate::table::{Cell, Table};
use crate::ui::{BOLD, DIM, Text};

/// Write the tarballs that `publish` would send, and list their files
#[derive(clap::Args)]
#[command(after_help = "Example:\n  skillpkg pack skills/pdf2text --out dist")]
pub struct Args {
    #[command(flatten)]
    skills: Skills,

    /// The folder for the tarballs [default: .skillpkg/packed, which is never part of a skill]
    #[arg(long, short, value_name = "DIR")]
    out: Option<PathBuf>,
}

/// The skills that `pack` and `publish` take.
#[derive(clap::Args)]
pub struct Skills {
    /// Folders to search for skills, or single manifests [default: this folder]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// Use this name for the one skill, in place of its own
    #[arg(long)]
    pub name: Option<Name>,
}

impl Skills {
    pub fn paths(&self, context: &Context) -> Vec<PathBuf> {
        if self.paths.is_empty() { vec![context.named_folder().to_owned()] } else { self.paths.clone() }
    }
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let ui = context.ui;
    let out = args.out.unwrap_or_else(|| context.named_folder().join(".skillpkg/packed"));
    let archives = skillpkg_ops::pack(&args.skills.paths(context), args.skills.name.as_ref(), &out, ui)?;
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

/// A tarball's title and size, then its files.
pub fn listing(title: impl std::fmt::Display, size: u64, files: &[FileRecord]) -> Text {
    let mut table = Table::new::<&str>([]);
    for file in files {
        let mode = if file.executable { "executable" } else { "" };
        table.row([
            format!("  {}", file.path).into(),
            Cell::styled(DIM, HumanBytes(file.size)),
            Cell::styled(DIM, mode),
        ]);
    }
    let summary = format!(" ({}, {} packed)", count(files.len(), "file"), HumanBytes(size));
    Text::new().styled(BOLD, title).styled(DIM, summary).plain("\n").then(table.into())
}
