//! One file for each command: its options, its help, and a `run` that calls a library and prints.

mod audit;
mod cache;
mod call;
mod changing;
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
mod new;
mod outdated;
mod pack;
mod promote;
mod publish;
mod registry;
mod remove;
mod review;
mod rollback;
mod running;
mod search;
mod serve;
mod stats;
mod test;
mod tools;
mod tree;
mod update;
mod verify;
mod yank;

use skillpkg_format::Result;

use crate::context::Context;

macro_rules! commands {
    ($($variant:ident in $module:ident,)+) => {
        #[derive(clap::Subcommand)]
        pub enum Command {
            $($variant($module::Args),)+
        }

        impl Command {
            pub fn run(self, context: &Context) -> Result<()> {
                match self {
                    $(Self::$variant(args) => $module::run(args, context),)+
                }
            }
        }
    };
}

commands! {
    Init in init,
    Install in install,
    Lock in lock,
    Update in update,
    Remove in remove,
    List in list,
    Tree in tree,
    Outdated in outdated,
    Verify in verify,
    Diff in diff,
    Promote in promote,
    Rollback in rollback,
    Cutover in cutover,
    Stats in stats,
    Audit in audit,
    Call in call,
    Serve in serve,
    Tools in tools,
    Grant in grant,
    Search in search,
    Info in info,
    New in new,
    Check in check,
    Test in test,
    Pack in pack,
    Publish in publish,
    Yank in yank,
    Deprecate in deprecate,
    Registry in registry,
    Key in key,
    Cache in cache,
    Completions in completions,
}
