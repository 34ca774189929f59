//! The gate's check that a release did well upstream.

use skillpkg_format::lock::Source;
use skillpkg_format::{Kind, Result, text};
use skillpkg_quality::health::{self, Filter};

use super::{Case, Finding};
use crate::Reporting;

const USUAL_MIN_SUCCESS: f64 = 0.95;

pub fn check(case: &Case) -> Result<Vec<Finding>> {
    let (project, env, observer) = (&case.session.project, &case.session.env, case.session.observer);
    let gate = &env.settings.gate;
    let (min_success, min_calls) = (gate.min_success.unwrap_or(USUAL_MIN_SUCCESS), gate.min_calls.unwrap_or(0));
    let functions: Vec<_> =
        case.arrivals.iter().filter(|skill| skill.kind == Kind::Function).map(|it| &it.locked).collect();
    if functions.is_empty() {
        return Ok(Vec::new());
    }
    let upstream = project.upstream_lock(&env.name)?.map(|(upstream, _)| upstream.name).or(env.from.clone());
    let upstream = upstream.expect("a gated environment has an upstream");
    let (files, origin) = match &case.options.calls {
        Some(file) => (vec![file.clone()], format!("`{}`", file.display())),
        None => (health::files(&project.layout.call_log(&upstream)), format!("`{upstream}`")),
    };
    let mut health = health::read(&files, &Filter::default(), observer)?;
    if case.options.calls.is_none() {
        let (env, choice) = (&project.environment(Some(&upstream))?, case.session.registry_choice());
        match (Reporting { project, env, choice, observer }).read(&files, &Filter::default()) {
            Ok(None) => {}
            Ok(Some(reported)) if reported.releases().len() > 0 => health.merge(reported),
            // A clone in a folder of another name reports as another project, which is easy to miss.
            Ok(Some(_)) => {
                let (name, advice) = (project.name()?, ": if its folder differs there, set `name` in skillpkg.toml");
                let advice = if project.settings.name.is_none() { advice } else { "" };
                observer.note(&format!("no other machine has reported {origin} of the project `{name}`{advice}"));
            }
            Err(fault) => observer.note(&format!("the gate goes by this machine's calls, not by reports: {fault}")),
        }
    }

    let (mut findings, mut untried) = (Vec::new(), Vec::new());
    for locked in functions {
        let (name, files) = (locked.name.base(), locked.source.files().map(|files| files.short()));
        let releases = health.of(&name, &locked.version);
        // A live folder's calls carry no hash. They say nothing of a release that the folder only stood in for.
        let was_live = matches!(locked.source, Source::Path { .. });
        let releases = releases.filter(|it| it.release == files || (was_live && it.release.is_none()));
        let (calls, successes) = releases
            .fold((0, 0), |(calls, successes), it| (calls + it.total.judged_calls(), successes + it.total.successes));
        if calls < min_calls {
            findings.push(Finding::new(
                locked,
                format!("had {} in {origin}, and `min-calls` is {min_calls}", text::count(calls as usize, "call")),
            ));
        } else if calls == 0 {
            untried.push(format!("`{}`", locked.name));
        } else if (successes as f64) / (calls as f64) < min_success {
            let problem =
                format!("succeeded in {successes} of {calls} calls in {origin}, and `min-success` is {min_success}");
            findings.push(Finding::new(locked, problem));
        }
    }
    if !untried.is_empty() {
        observer.note(&format!("{origin} has no calls of {}, so the gate cannot judge success", untried.join(", ")));
    }
    Ok(findings)
}
