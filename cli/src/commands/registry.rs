use serde_json::json;
use skillpkg_format::log::REGISTRY_LOG;
use skillpkg_format::text::count;
use skillpkg_format::{Error, Name, Observer, Result, error};
use skillpkg_registry::Location;

use crate::context::{Context, working_folder};
use crate::shared::options::RegistryOption;
use crate::table::Table;

/// Make, share and check registries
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
        /// A new or empty folder, or an empty repository on a git host (`git+ssh://…`, `git+https://…`)
        location: String,

        /// Keep tarballs in this S3-compatible store, not in git
        #[arg(long, value_name = "URL")]
        packages: Option<String>,
    },
    /// Share the embedded registry, or one on this disk, through a git host. Its id stays, so locks keep working
    #[command(after_help = "Example:\n  skillpkg registry push git+ssh://git@example.com/team/skills.git")]
    Push {
        /// An empty repository, or one that this registry was pushed to before
        #[arg(value_name = "GIT_URL")]
        url: String,

        #[command(flatten)]
        registry: RegistryOption,
    },
    /// Check every signature and tarball of a registry, and list its void entries
    #[command(after_help = "Example:\n  skillpkg registry verify --registry /srv/skills.git")]
    Verify(RegistryOption),
    /// Show what a registry lacks of all that you have seen of it, as after a restore from backup
    #[command(after_help = "Example:\n  skillpkg registry trust --reset")]
    Trust {
        /// Accept the registry as it is now. A lock still refuses other files for its versions
        #[arg(long)]
        reset: bool,

        #[command(flatten)]
        registry: RegistryOption,
    },
    /// Drop the id that a location is pinned to, after its registry was replaced on purpose
    ///
    /// The next command trusts whichever registry it finds there. A project's own `id` and its locks still hold.
    #[command(after_help = "Example:\n  skillpkg registry forget --registry /srv/skills.git")]
    Forget(RegistryOption),
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    match args.command {
        Command::Init { location, packages } => init(&location, packages.as_deref(), context),
        Command::Push { url, registry } => push(&url, &registry, context),
        Command::Verify(registry) => verify(&registry, context),
        Command::Trust { reset, registry } => trust(reset, &registry, context),
        Command::Forget(registry) => forget(&registry, context),
    }
}

fn init(location: &str, packages: Option<&str>, context: &Context) -> Result<()> {
    let location = Location::parse(location, &working_folder()?)?;
    let (access, ui) = (context.access(false)?, context.ui);
    let registry = skillpkg_ops::init_registry(&location, packages, &access, ui)?;
    let admin = &access.identity.name;
    let result =
        json!({ "path": location.to_string(), "id": registry.id(), "admin": admin, "packages": registry.packages() });
    ui.result(&result, || {
        ui.status("Created", format!("a registry at {location}, with `{admin}` as its admin"));
        ui.out(registry.id());
    });
    ui.note("back up your key, and add a second admin: a registry whose admin keys are all lost cannot be managed");
    Ok(())
}

fn push(url: &str, registry: &RegistryOption, context: &Context) -> Result<()> {
    let url = Location::git_url(url)?;
    let (mut client, ui) = (registry.client(context)?, context.ui);
    let id = skillpkg_ops::push_registry(&mut client, &url, ui)?;
    let location = Location::Git(url).to_string();
    ui.result(&json!({ "location": location, "id": id }), || {
        ui.status("Pushed", format!("{} to {location}; put this in `skillpkg.toml`:", client.location()));
        ui.out("[registries]");
        ui.out(format!("default = {{ url = {}, id = \"{id}\" }}", json!(location)));
    });
    ui.note("publish only to that URL from now on: two copies that both grow cannot be joined");
    Ok(())
}

fn verify(registry: &RegistryOption, context: &Context) -> Result<()> {
    let (client, ui) = (registry.client(context)?, context.ui);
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

fn trust(reset: bool, registry: &RegistryOption, context: &Context) -> Result<()> {
    let (mut client, ui) = (registry.client(context)?, context.ui);
    let losses = client.losses(reset, ui)?;
    let (id, location) = (client.pin()?, client.location());
    ui.result(&json!({ "id": id, "lost": losses, "reset": reset }), || {
        let mut table = Table::new(["Log", "Lines seen", "Lines now", "Releases lost"]);
        for loss in &losses {
            let releases: Vec<_> = loss.releases.iter().map(ToString::to_string).collect();
            let log = loss.skill.as_ref().map_or(REGISTRY_LOG, Name::as_str);
            table.row([log.into(), loss.lines_seen.into(), loss.lines_now.into(), releases.join(", ").into()]);
        }
        match (losses.is_empty(), id) {
            (true, Some(id)) => {
                ui.status("Trusted", format!("{location}, whose id is {id}, holds all that you have seen"))
            }
            (true, None) => ui.status("Unchanged", format!("{location} does not exist yet")),
            (false, _) => ui.out(table),
        }
        if reset && !losses.is_empty() {
            ui.status("Accepted", format!("{location} as it is now; a lost yank or revocation must be made again"));
        }
    });
    if reset || losses.is_empty() {
        return Ok(());
    }
    let command = format!("skillpkg registry trust --reset{}", location.option());
    Err(error!(Untrusted, "{location} has lost lines of {}", count(losses.len(), "log"))
        .hint(format!("if its admin confirms a restore from backup, accept that with `{command}`")))
}

fn forget(registry: &RegistryOption, context: &Context) -> Result<()> {
    let (client, ui) = (registry.client(context)?, context.ui);
    let location = client.location().to_string();
    let pin = client.forget()?;
    ui.result(&json!({ "location": location, "forgotten": pin }), || match pin {
        Some(id) => ui.status("Forgot", format!("that {location} is registry {id}")),
        None => ui.status("Unchanged", format!("{location} is not pinned")),
    });
    Ok(())
}
