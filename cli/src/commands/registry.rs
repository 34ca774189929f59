use serde_json::json;
use skillpkg_format::text::count;
use skillpkg_format::{Error, Observer, Result, error};
use skillpkg_registry::Location;

use crate::context::{Context, RegistryOption};
use crate::table::Table;

/// Make and check registries
#[derive(clap::Args)]
#[command(after_help = "Example:\n  skillpkg registry init /srv/skills.git")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Make a registry, a bare git repository with you as its admin
    #[command(after_help = "Example:\n  skillpkg registry init /srv/skills.git")]
    Init {
        /// A new or empty folder
        path: String,
    },
    /// Check every signature and tarball of a registry, and list its void entries
    #[command(after_help = "Example:\n  skillpkg registry verify --registry /srv/skills.git")]
    Verify(RegistryOption),
    /// Drop the id that a location is pinned to, after its registry was replaced on purpose
    ///
    /// The next command trusts whichever registry it finds there. A project's own `id` and its locks still hold.
    #[command(after_help = "Example:\n  skillpkg registry forget --registry /srv/skills.git")]
    Forget(RegistryOption),
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    match args.command {
        Command::Init { path } => init(&path, context),
        Command::Verify(registry) => verify(&registry, context),
        Command::Forget(registry) => forget(&registry, context),
    }
}

fn init(path: &str, context: &Context) -> Result<()> {
    let Location::Disk(path) = Location::parse(path, &std::env::current_dir()?)? else {
        return Err(error!(Invalid, "a registry is made in a folder, not at a URL")
            .hint("name a folder, then serve it with `skillpkg-server --registry FOLDER`"));
    };
    let (access, ui) = (context.access(false)?, context.ui);
    let registry = skillpkg_ops::init_registry(&path, &access, ui)?;
    let admin = &access.identity.name;
    ui.result(&json!({ "path": path.to_string_lossy(), "id": registry.id(), "admin": admin }), || {
        ui.status("Created", format!("a registry at {}, with `{admin}` as its admin", path.display()));
        ui.out(registry.id());
    });
    ui.note("back up your key, and add a second admin: a registry whose admin keys are all lost cannot be managed");
    Ok(())
}

fn verify(registry: &RegistryOption, context: &Context) -> Result<()> {
    let (client, ui) = (context.client(registry, false)?, context.ui);
    let audit = skillpkg_ops::verify_registry(&client, ui)?;
    let faults: Vec<_> = audit.faults.iter().map(Error::to_string).collect();
    let result = json!({
        "id": audit.id,
        "skills": audit.skills,
        "releases": audit.releases,
        "void": audit.void,
        "faults": faults,
    });
    ui.result(&result, || {
        if !audit.void.is_empty() {
            let mut table = Table::new(["void entry", "why"]);
            for void in &audit.void {
                table.row([format!("{}:{}", void.log, void.line).into(), (&void.reason).into()]);
            }
            ui.out(table);
        }
        if faults.is_empty() {
            let (releases, skills) = (count(audit.releases, "release"), count(audit.skills, "skill"));
            ui.status("Verified", format!("{releases} of {skills} in {}", client.location()));
        }
    });
    if faults.is_empty() {
        return Ok(());
    }
    // A fault's own hint is for those who install from the registry.
    let repair = "restore the damaged files from the registry's git history or a backup";
    let summary = error!(Untrusted, "{} has {}", client.location(), count(faults.len(), "fault"));
    Err(summary.with_details(audit.faults.into_iter().map(|fault| fault.hint(repair))))
}

fn forget(registry: &RegistryOption, context: &Context) -> Result<()> {
    let (client, ui) = (context.client(registry, false)?, context.ui);
    let location = client.location().to_string();
    let pin = client.forget()?;
    ui.result(&json!({ "location": location, "forgotten": pin }), || match pin {
        Some(id) => ui.status("Forgot", format!("that {location} is registry {id}")),
        None => ui.status("Unchanged", format!("{location} is not pinned")),
    });
    Ok(())
}
