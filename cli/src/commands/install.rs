use skillpkg_format::text::count;
use skillpkg_format::{Name, Result, error};

use crate::context::{Context, path_variable};
use crate::shared::change::{ChangeOptions, Report};
use crate::shared::options::SessionOptions;

/// Install the project's skills, or add new ones
///
/// With no SPEC, the environment's folder is made to match its lock. Each SPEC is added to `[skills]` in
/// skillpkg.toml, or with `--env E` to `[env.E.skills]`.
#[derive(clap::Args)]
#[command(visible_alias = "add")]
#[command(
    after_help = "Examples:\n  skillpkg install contract_field_extractor@^2\n  skillpkg install anthropics/skills --skill pdf,docx\n  \
    skillpkg install ./my-skills\n  skillpkg install --env prod --locked"
)]
pub struct Args {
    /// NAME[@RANGE], a folder (./PATH), a git URL, or OWNER/REPO[/PATH][#REF] on GitHub
    #[arg(value_name = "SPEC")]
    specs: Vec<String>,

    /// Take only these skills of a folder or repository
    #[arg(long = "skill", short, value_name = "NAME", value_delimiter = ',', requires = "specs")]
    skills: Vec<String>,

    /// Look only in this folder of a repository
    #[arg(long, value_name = "FOLDER", requires = "specs")]
    path: Option<String>,

    /// Install one skill of a folder or repository under another name
    #[arg(long = "as", value_name = "NAME", requires = "specs")]
    rename: Option<Name>,

    /// Install the skills that can be read even if others cannot, and then exit with 1
    #[arg(long, requires = "specs")]
    keep_going: bool,

    #[command(flatten)]
    session: SessionOptions,

    /// Fail rather than write the lock
    #[arg(long, visible_alias = "frozen", conflicts_with = "specs")]
    locked: bool,

    #[command(flatten)]
    change: ChangeOptions,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let mut session = args.session.open(context)?;
    session.look_ahead();
    let mut unreadable = Ok(());
    let plan = if args.locked || (args.specs.is_empty() && args.session.sources.registry.location.is_none()) {
        session.plan_sync(args.locked)?
    } else {
        let home = path_variable("HOME");
        let picked =
            session.pick(&args.specs, args.path.as_deref(), &args.skills, args.rename.as_ref(), home.as_deref())?;
        if !picked.faults.is_empty() {
            let fault =
                error!(Invalid, "{} cannot be read", count(picked.faults.len(), "skill")).with_details(picked.faults);
            if !args.keep_going {
                return Err(fault.hint("pick others with `--skill NAME`, or take all the rest with `--keep-going`"));
            }
            unreadable = Err(fault);
        }
        session.plan_add(picked.additions, args.session.env.scope())?
    };
    let mut options = args.change.options(&session, context);
    options.install.exact = args.locked;
    let outcome = skillpkg_ops::apply(&mut session, plan, options)?;
    Report::new(&session, &outcome, args.change.dry_run).show(context);
    session.end_with_process();
    unreadable
}
