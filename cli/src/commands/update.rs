use skillpkg_format::{Name, Result};

use crate::context::Context;
use crate::shared::change::{ChangeOptions, Report};
use crate::shared::options::SessionOptions;
use crate::shared::review;

/// Move skills to the newest versions that their ranges allow
///
/// `--dry-run` also shows how the text of each skill would change.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  skillpkg update --dry-run\n  skillpkg update pdf2text")]
#[command(alias = "upgrade")]
pub struct Args {
    /// The skills to move [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<Name>,

    #[command(flatten)]
    session: SessionOptions,

    #[command(flatten)]
    change: ChangeOptions,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let mut session = args.session.open(context)?;
    session.look_ahead();
    let plan = session.plan_update(&args.names)?;
    let before = plan.before.as_ref().filter(|_| args.change.dry_run).cloned().unwrap_or_default();
    let options = args.change.options(&session, context);
    let outcome = skillpkg_ops::apply(&mut session, plan, options)?;
    if !args.change.dry_run {
        Report::new(&session, &outcome, false).show(context);
        return Ok(());
    }
    let files = skillpkg_ops::review(&mut session, &before, &outcome.lock)?;
    Report::new(&session, &outcome, true)
        .field("files", serde_json::json!(files))
        .show_with(context, || files.iter().for_each(|(name, files)| review::show(context.ui, name, files)));
    Ok(())
}
