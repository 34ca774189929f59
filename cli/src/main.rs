//! `skillpkg`: parses the command line, calls a library and prints the outcome.

mod advice;
mod commands;
mod context;
mod shared;
mod table;
mod ui;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::builder::styling::{AnsiColor, Styles};
use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches, Parser};

use crate::advice::Advice;
use crate::context::Context;
use crate::ui::Ui;

const STYLES: Styles = Styles::styled()
    .header(AnsiColor::Green.on_default().bold())
    .usage(AnsiColor::Green.on_default().bold())
    .literal(AnsiColor::Cyan.on_default().bold())
    .placeholder(AnsiColor::Cyan.on_default());

/// The package manager for AI-agent skills
#[derive(Parser)]
#[command(name = "skillpkg", version, subcommand_required = true, arg_required_else_help = true)]
#[command(styles = STYLES, max_term_width = 100)]
#[command(after_help = "Example:\n  skillpkg install contract_field_extractor@^2")]
struct Cli {
    /// The project's folder [default: the nearest one upwards with a skillpkg.toml, else this one]
    #[arg(long, global = true, value_name = "DIR", help_heading = "Global options")]
    project: Option<PathBuf>,

    /// Use your own project, whose skills agents see in every folder
    #[arg(long, short, global = true, help_heading = "Global options")]
    global: bool,

    /// Print the result as JSON
    #[arg(long, global = true, help_heading = "Global options")]
    json: bool,
}

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn parser(first_word: &str) -> clap::Command {
    commands::add_to(Cli::command(), first_word)
}

fn main() -> ExitCode {
    // mimalloc would return its pages one range at a time just before the system takes them all. 2 turns that off.
    mimalloc::option_set(mimalloc::sys::mi_option_destroy_on_exit, 2);
    let first_word = std::env::args_os().nth(1).unwrap_or_default();
    let mut parser = parser(&first_word.to_string_lossy());
    let matches = parser.get_matches_mut();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|fault| fault.exit());
    let (command, options) = matches.subcommand().expect("a command is required");
    // clap's `conflicts_with` misses two options that stand on either side of the command's name.
    if cli.global && cli.project.is_some() {
        parser.error(ErrorKind::ArgumentConflict, "`--global` cannot be used with `--project`").exit();
    }
    let ui = Ui::new(cli.json, Advice::new(cli.global, cli.project.as_deref()));
    let context = Context::new(&ui, cli.project);
    let context = if cli.global { context.global() } else { Ok(context) };
    match context.and_then(|context| commands::run(command, options, &context)) {
        Ok(()) => ui.finish(),
        Err(error) => {
            ui.error(&error);
            ExitCode::FAILURE
        }
    }
}
