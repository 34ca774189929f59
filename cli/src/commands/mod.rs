//! One file for each command: its options, its help, and a `run` that calls a library and prints.

mod audit;
mod cache;
mod call;
mod check;
mod completions;
mod cutover;
mod deprecate;
mod diff;
mod grant;
mod info;
mod init;
mod install;
mod key;
mod list;
mod lock;
mod man;
mod member;
mod new;
mod outdated;
mod owner;
mod pack;
mod promote;
mod publish;
mod registry;
mod remove;
mod report;
mod rollback;
mod search;
mod serve;
mod stats;
mod test;
mod token;
mod tools;
mod tree;
mod update;
mod verify;
mod yank;

use clap::{ArgMatches, Args, FromArgMatches};
use skillpkg_format::Result;

use crate::context::Context;

macro_rules! commands {
    (in a project: $($local:ident),+; anywhere: $($other:ident),+;) => {
        /// The commands that act on a project.
        pub const PROJECT_COMMANDS: &[&str] = &[$(stringify!($local)),+];

        commands!($($local,)+ $($other,)+);
    };
    ($($module:ident,)+) => {
        /// Adds the commands to `parser`. Describing all of them takes longer than a small install, so if `first_word`
        /// names one, only that one is added.
        pub fn add_to(mut parser: clap::Command, first_word: &str) -> clap::Command {
            let is_named = [$(stringify!($module)),+].contains(&first_word);
            $(if !is_named || first_word == stringify!($module) {
                parser = parser.subcommand($module::Args::augment_args(clap::Command::new(stringify!($module))));
            })+
            parser
        }

        pub fn run(name: &str, matches: &ArgMatches, context: &Context) -> Result<()> {
            match name {
                $(stringify!($module) => $module::run($module::Args::from_arg_matches(matches).unwrap_or_else(|it| it.exit()), context),)+
                _ => unreachable!("the parser knows no other command"),
            }
        }
    };
}

commands! {
    in a project:
        init, install, lock, update, remove, list, tree, outdated, verify,
        diff, promote, rollback, cutover, stats, audit, report,
        call, serve, tools, grant;
    anywhere:
        search, info,
        new, check, test, pack, publish, yank, deprecate, owner,
        registry, member, token, key, cache, completions, man;
}
