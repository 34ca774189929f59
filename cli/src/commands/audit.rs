use clap::builder::PossibleValuesParser;
use serde_json::json;
use skillpkg_format::text::count;
use skillpkg_format::{Observer, Result, bail, error, period};
use skillpkg_ops::{AuditFinding, AuditOptions, FindingKind};
use skillpkg_quality::health::Filter;

use crate::context::Context;
use crate::shared::options::{LogOption, SessionOptions};
use crate::ui::{CYAN, DIM, RED, Text, Ui, YELLOW};

/// Find deprecated, yanked, failing and unused skills, and halted routes
///
/// It asks the registry afresh, and fails if it cannot. Figures come from the call log.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  skillpkg audit --env prod\n  skillpkg audit --calls prod.jsonl --deny all")]
pub struct Args {
    #[command(flatten)]
    session: SessionOptions,

    #[command(flatten)]
    calls: LogOption,

    /// The length of a period; the last one is judged, and compared with the one before
    #[arg(long, default_value = "7d", value_parser = length)]
    period: u64,

    /// The kinds of finding that make it fail
    #[arg(long, value_name = "KIND", value_delimiter = ',', default_value = "security,sunset", ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(FindingKind::NAMES.into_iter().chain(["all", "none"])))]
    deny: Vec<String>,
}

fn length(text: &str) -> Result<u64> {
    Some(period::parse(text)?).filter(|&seconds| seconds > 0).ok_or_else(|| error!(Invalid, "a period cannot be empty"))
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let (ui, offline) = (context.ui, args.session.sources.offline);
    let mut session = args.session.open(context)?;
    let options = AuditOptions {
        calls: args.calls.named,
        filter: Filter { env: args.session.env.name, ..Filter::default() },
        period_seconds: args.period,
        host: context.host(&session.project),
    };
    let (report, env) = (skillpkg_ops::audit(&mut session, &options)?, &session.env.name);
    if offline {
        ui.note("offline: yanks and deprecations newer than the cache are not seen");
    }
    let is_named = |name: &str| args.deny.iter().any(|it| it.eq_ignore_ascii_case(name));
    let is_denied = |it: &AuditFinding| {
        is_named("all") || it.kind.milder().into_iter().chain([it.kind]).any(|it| is_named(it.name()))
    };
    let with_verdict = |finding: &AuditFinding| {
        let mut value = json!(finding);
        value["denied"] = is_denied(finding).into();
        value
    };
    let findings: Vec<_> = report.findings.iter().map(with_verdict).collect();
    let result = json!({ "env": env, "offline": offline, "period_seconds": args.period, "calls": report.calls,
        "findings": findings });
    ui.result(&result, || {
        report.findings.iter().for_each(|finding| ui.out(describe(finding, is_denied(finding), ui)));
        let [skills, calls, found] =
            [(report.skills, "skill"), (report.calls as usize, "call"), (findings.len(), "finding")]
                .map(|(number, noun)| count(number, noun));
        ui.status("Audited", format!("{skills} and {calls} in `{env}`: {found}"));
    });
    match report.findings.iter().filter(|it| is_denied(it)).count() {
        0 => Ok(()),
        denied => bail!(Denied, "`{env}` fails the audit, with {}", count(denied, "denied finding")),
    }
}

fn describe(finding: &AuditFinding, is_denied: bool, ui: &Ui) -> Text {
    let (style, mark) = if is_denied { (RED, " (denied)") } else { (YELLOW, "") };
    let text = Text::new().styled(style.bold(), format!("{}{mark}: ", finding.kind.name())).plain(&finding.message);
    let text = text.styled(DIM, "\n  hint: ").plain(ui.advice(&finding.hint));
    match &finding.deprecate {
        Some(command) => text.styled(DIM, "\n  an owner can retire it: ").styled(CYAN, command),
        None => text,
    }
}
