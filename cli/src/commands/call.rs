use std::io::Read;
use std::path::Path;

use serde_json::Value;
use skillpkg_format::{Observer, Result, error, text};
use skillpkg_ops::InstalledEnvironment;
use skillpkg_runtime::{Request, Runtime, files_named_in};

use crate::context::{Context, working_folder};
use crate::shared::running::{Interrupts, RunOptions, block_on};

/// Call an installed skill, and print its envelope
///
/// The skill runs confined. It may read the files that you name in `--args`.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  skillpkg call pdf2text --args '{\"pdf_path\": \"contract.pdf\"}'")]
#[command(alias = "run")]
pub struct Args {
    /// The skill
    name: String,

    /// The arguments: a JSON object, `@FILE`, or `-` for standard input. Only JSON typed here opens the files it names
    #[arg(long, value_name = "JSON", default_value = "{}")]
    args: String,

    /// Join the chain of calls with this id
    #[arg(long, value_name = "ID")]
    trace: Option<String>,

    #[command(flatten)]
    run: RunOptions,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let (project, env) = args.run.env.read(context)?;
    let here = working_folder()?;
    let arguments = read_arguments(&args.args)?;
    let is_typed = args.args != "-" && !args.args.starts_with('@');
    let readable = if is_typed { files_named_in(&arguments, &here) } else { Vec::new() };

    let source = InstalledEnvironment::new(&project, &env, here)?.for_calling(&args.name);
    let runtime = Runtime::new(source, args.run.options(&project, &env, context)?)?;
    let request = Request { skill: args.name, arguments, trace: args.trace, readable };
    let envelope = block_on(async move {
        let mut interrupts = Interrupts::catch()?;
        let envelope = tokio::select! {
            envelope = runtime.call(request) => Some(envelope),
            () = interrupts.next() => None,
        };
        runtime.shutdown().await;
        envelope.ok_or_else(|| error!(Io, "the call was interrupted, and may have taken effect"))
    })??;

    envelope.meta.warnings.iter().for_each(|warning| context.ui.warn(error!(Invalid, "{warning}")));
    context.ui.json(&envelope);
    envelope.error.map_or(Ok(()), |it| Err(error!(Invalid, "{}: {}", it.code, it.message).hint(it.hint)))
}

fn read_arguments(option: &str) -> Result<Value> {
    let (bytes, origin) = match (option, option.strip_prefix('@')) {
        ("-", _) => {
            let mut bytes = Vec::new();
            std::io::stdin().read_to_end(&mut bytes)?;
            (bytes, "standard input")
        }
        (_, Some(file)) => (fs_err::read(file)?, file),
        (typed, None) => (typed.into(), "--args"),
    };
    serde_json::from_str(&text::decode(&bytes, Path::new(origin))?).map_err(|fault| {
        error!(Invalid, "this is not JSON: {fault}")
            .at(origin)
            .hint(r#"write an object in single quotes, as in `--args '{"key": "value"}'`"#)
    })
}
