use serde_json::json;
use skillpkg_format::{Name, Result};

use crate::context::Context;
use crate::shared::options::RegistryOption;

/// Show or change who may publish a skill
#[derive(clap::Args)]
#[command(after_help = "Example:\n  skillpkg owner add pdf2text ci")]
pub struct Args {
    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    registry: RegistryOption,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show a skill's owners
    #[command(after_help = "Example:\n  skillpkg owner list pdf2text")]
    List {
        /// The skill
        skill: Name,
    },
    /// Make members owners; an owner or an admin may
    #[command(after_help = "Example:\n  skillpkg owner add pdf2text ci")]
    Add(Change),
    /// Take owners away; one must stay
    #[command(after_help = "Example:\n  skillpkg owner remove pdf2text ci")]
    Remove(Change),
}

#[derive(clap::Args)]
struct Change {
    /// The skill
    skill: Name,

    /// Names from `skillpkg member list`
    #[arg(required = true, value_name = "MEMBER")]
    members: Vec<Name>,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let (ui, mut client) = (context.ui, args.registry.client(context)?);
    let (skill, add, remove): (_, &[Name], &[Name]) = match &args.command {
        Command::List { skill } => (skill, &[], &[]),
        Command::Add(change) => (&change.skill, &change.members, &[]),
        Command::Remove(change) => (&change.skill, &[], &change.members),
    };
    let owners = skillpkg_ops::change_owners(&mut client, skill, add, remove, ui)?;
    ui.result(&json!({ "name": skill, "owners": owners }), || ui.out(owners.join("\n")));
    Ok(())
}
