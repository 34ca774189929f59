use std::num::NonZeroUsize;

use skillpkg_format::text::count;
use skillpkg_format::{Name, Observer, Result};
use skillpkg_ops::{Match, Query, SearchOptions};
use unicode_width::UnicodeWidthChar;

use crate::context::Context;
use crate::shared::options::RegistryOption;
use crate::ui::{BOLD, DIM, Text, YELLOW};

/// The columns of a description that are shown.
const WIDTH: usize = 116;

/// Find skills by what they do
#[derive(clap::Args)]
#[command(after_help = "Example:\n  skillpkg search extract tables from a pdf")]
pub struct Args {
    /// What you need, in your own words; without any, skills are listed by name
    query: Vec<String>,

    /// Search what an environment has installed, not the registry
    #[arg(long, conflicts_with_all = ["registry", "owner"])]
    installed: bool,

    /// The environment of --installed [default: SKILLPKG_ENV, else dev]
    #[arg(long, short, value_name = "NAME", requires = "installed")]
    env: Option<Name>,

    /// Only skills with this tag; repeat it to require several
    #[arg(long)]
    tag: Vec<String>,

    /// Only skills that this member owns
    #[arg(long, value_name = "NAME")]
    owner: Option<Name>,

    /// Show at most this many
    #[arg(long, value_name = "N", default_value_t = const { NonZeroUsize::new(Query::DEFAULT_LIMIT).unwrap() })]
    limit: NonZeroUsize,

    /// Rank by meaning too, with a small local model that is downloaded on first use
    #[arg(long)]
    semantic: bool,

    /// With --installed: fail rather than download the model of --semantic
    #[arg(long, requires = "installed")]
    offline: bool,

    #[command(flatten)]
    registry: RegistryOption,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let (ui, words) = (context.ui, args.query.join(" "));
    let query = Query { words, tags: args.tag, owner: args.owner, offset: 0, limit: args.limit.get() };
    let options =
        SearchOptions { semantic: args.semantic.then(|| context.semantic_settings(args.offline)).transpose()? };
    let found = if args.installed {
        let (project, env) = context.environment(args.env.as_ref())?;
        skillpkg_ops::search_installed(&project, &env, &query, &options, ui)?
    } else {
        skillpkg_ops::search(&mut args.registry.client(context)?, &query, &options, ui)?
    };
    ui.result(&found, || {
        found.results.iter().for_each(|it| ui.out(entry(it)));
        if found.results.is_empty() {
            ui.err(if args.installed { "no installed skill matches" } else { "no skill matches" });
        } else if found.total > found.results.len() {
            ui.note(&format!(
                "showing {} of {}; `--limit` shows more",
                found.results.len(),
                count(found.total, "skill")
            ));
        }
    });
    Ok(())
}

fn entry(Match { summary, .. }: &Match) -> Text {
    let title = Text::new().styled(BOLD, &summary.name).styled(DIM, format_args!(" {}", summary.version));
    let title = match &summary.deprecated {
        Some(flag) => title.styled(YELLOW, format_args!(" {}", one_line(&flag.notice()))),
        None => title,
    };
    title.plain(format_args!("\n    {}", shortened(one_line(&summary.description))))
}

/// So that a skill's text cannot pose as another result.
fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn shortened(line: String) -> String {
    let mut width = 0;
    let past_the_edge = line.find(|character: char| {
        width += character.width().unwrap_or(1);
        width >= WIDTH
    });
    past_the_edge.map(|end| format!("{}…", line[..end].trim_end())).unwrap_or(line)
}
