//! The page of one skill, at its latest release or at `?version=`.

use axum::Extension;
use axum::extract::{Path, Query, State};
use axum::response::Response;
use maud::{Markup, html};
use serde::Deserialize;
use skillpkg_format::log::{Check, Deprecation, Published, RegistryLog, SkillLog, Yank};
use skillpkg_format::{ErrorKind, Kind, Name, Result, Version, error};
use skillpkg_quality::health::Counts;
use skillpkg_registry::directory::{Dependent, Finder};

use super::chart;
use super::layout::{Frame, Page};
use super::package::Packages;
use super::session::SIGN_IN;
use crate::response::{blocking, for_client};
use crate::routes::Server;

const SHOWN_DEPENDENTS: usize = 50;
/// Around the one that the page shows.
const SHOWN_VERSIONS: usize = 100;

#[derive(Deserialize)]
pub struct Choice {
    version: Option<Version>,
}

pub async fn page(
    frame: Frame,
    State(server): State<Server>,
    Extension(packages): Extension<Packages>,
    Path(name): Path<String>,
    Query(choice): Query<Choice>,
) -> Response {
    let is_member = frame.member.is_some();
    let page = async {
        let name: Name = name.parse().map_err(|_| error!(NotFound, "no skill has this name"))?;
        let used = name.clone();
        let dependents = server.directory.read(move |directory| directory.dependents(&used)).await?;
        blocking(move || render(&server, &packages, &name, choice.version, &dependents, is_member)).await
    };
    frame.answer(page.await)
}

fn render(
    server: &Server,
    packages: &Packages,
    name: &Name,
    version: Option<Version>,
    dependents: &[Dependent],
    is_member: bool,
) -> Result<Page> {
    let snapshot = server.store.snapshot().map_err(|error| error.with_kind(ErrorKind::Io))?;
    let registry = snapshot.registry()?;
    let log = SkillLog::read(name.clone(), &snapshot.skill_log(name)?, &registry, Check::Runs)?;
    let name = log.name();
    let latest = log.latest().ok_or_else(|| error!(NotFound, "no skill is named `{name}`"))?;
    let shown = match &version {
        Some(version) => log.release(version).ok_or_else(|| error!(NotFound, "`{name}` has no version {version}"))?,
        None => latest,
    };
    let (release, is_latest) = (&shown.release, shown.entry == latest.entry);
    let is_purged = shown.yanked.as_ref().is_some_and(|yank| yank.purged);
    let package = (!is_purged).then(|| packages.get(&snapshot, name, shown).map_err(for_client));
    let usage = is_member.then(|| usage(server, &log).map_err(for_client));
    let dependencies = release.dependencies.iter().map(|(name, range)| (name, range.to_string()));
    let dependents = dependents.iter().map(|it| (&it.name, format!("needs {}", it.range)));
    let content = html! {
        header.title {
            a.quiet href="../" { "← All skills" }
            h1 { (name) " " span.version { (release.version) } }
            @if !is_purged {
                p.lead { (release.description) }
                .badges {
                    span.badge.kind { (release.kind) }
                    @for tag in &release.tags { span.badge { (tag) } }
                }
            }
        }
        @if let Some(yank) = &shown.yanked { (yank_banner(yank)) }
        @if let Some(flag) = log.deprecation(&release.version) { (deprecation_banner(flag)) }
        @if !is_latest { p.banner { "The current version is " a href=(name) { (latest.release.version) } "." } }
        @if shown.yanked.is_none() {
            pre.command.install aria-label="Install command" {
                "skillpkg install " (name) @if !is_latest { "@" (release.version) } " --registry " (server.url)
            }
        }
        .columns {
            div {
                @match &package {
                    Some(Ok(package)) => (package.main),
                    Some(Err(error)) => p.banner.danger { "The files of this version cannot be shown: " (error) },
                    None => {}
                }
                @match &usage {
                    None if release.kind != Kind::Function => {}
                    None => p.quiet { "Members who " a href={ "?" (SIGN_IN) } { "sign in" } " also see reported calls." },
                    Some(Ok(rows)) if rows.is_empty() && release.kind != Kind::Function => {}
                    Some(Ok(rows)) => (chart::section(rows)),
                    Some(Err(error)) => p.banner.danger { "Reported calls cannot be shown: " (error) },
                }
            }
            aside {
                @if let Some(Ok(package)) = &package { (package.permissions) }
                (versions(&log, shown, &registry))
                (links("Dependencies", dependencies, usize::MAX))
                (links("Dependents", dependents, SHOWN_DEPENDENTS))
                section {
                    h2 { "Owners" }
                    p { (log.owners().iter().map(|key| registry.name_of(key)).collect::<Vec<_>>().join(", ")) }
                }
            }
        }
    };
    Ok(Page { title: format!("{name} {}", release.version), content })
}

/// The totals of each version that has calls, highest version first.
fn usage<'a>(server: &Server, log: &'a SkillLog) -> Result<Vec<(&'a Version, Counts)>> {
    let reported = server.reports.usage(log.name())?;
    let total = |published: &'a Published| {
        let (version, mut total) = (&published.release.version, Counts::default());
        reported.iter().filter(|usage| usage.version == *version).for_each(|usage| total.merge(&usage.counts));
        (total.calls > 0).then_some((version, total))
    };
    Ok(log.releases().iter().rev().filter_map(total).collect())
}

fn yank_word(yank: &Yank) -> &'static str {
    match yank {
        Yank { purged: true, .. } => "purged",
        Yank { security: true, .. } => "yanked for security",
        _ => "yanked",
    }
}

fn yank_banner(yank: &Yank) -> Markup {
    html! {
        .banner.danger role="note" {
            strong { "This version is " (yank_word(yank)) }
            @if let Some(reason) = &yank.reason { p { (reason) } }
        }
    }
}

fn deprecation_banner(flag: &Deprecation) -> Markup {
    html! {
        .banner.warning role="note" {
            strong { "Deprecated" @if let Some(range) = &flag.range { " in versions " (range) } }
            p { (flag.reason) }
            p {
                @if let Some(replacement) = &flag.replacement {
                    "Use " a href=(replacement.name) { (replacement) } " instead. "
                }
                @if let Some(sunset) = flag.sunset { "Support ends on " (sunset) "." }
            }
        }
    }
}

fn versions(log: &SkillLog, shown: &Published, registry: &RegistryLog) -> Markup {
    let releases = log.releases();
    let place = releases.iter().position(|it| it.entry == shown.entry).unwrap_or_default();
    let end = (place + SHOWN_VERSIONS / 2).max(SHOWN_VERSIONS).min(releases.len());
    let start = end.saturating_sub(SHOWN_VERSIONS);
    let (older, newer) = (&releases[..start], &releases[end..]);
    let link = |published: &Published| format!("?version={}", published.release.version).replace('+', "%2B");
    html! {
        section {
            h2 { "Versions" }
            @if let Some(next) = newer.first() { p { a.quiet href=(link(next)) { (newer.len()) " newer" } } }
            ul.versions {
                @for published in releases[start..end].iter().rev() {
                    @let version = &published.release.version;
                    li {
                        a href=(link(published)) aria-current=[(published.entry == shown.entry).then_some("page")] { (version) }
                        @if let Some(yank) = &published.yanked { span.badge.danger { (yank_word(yank)) } }
                        @else if log.deprecation(version).is_some() { span.badge.warning { "deprecated" } }
                        small.quiet title=(published.signer) {
                            (published.time.strftime("%F")) " · signed by " (registry.name_of(&published.signer))
                        }
                    }
                }
            }
            @if let Some(next) = older.last() { p { a.quiet href=(link(next)) { (older.len()) " older" } } }
        }
    }
}

fn links<'a>(title: &str, skills: impl ExactSizeIterator<Item = (&'a Name, String)>, limit: usize) -> Markup {
    let total = skills.len();
    html! {
        section {
            h2 { (title) }
            ul { @for (name, note) in skills.take(limit) { li { a href=(name) { (name) } span.quiet { (note) } } } }
            @if total == 0 { p.quiet { "None." } }
            @else if total > limit { p.quiet { "And " (total - limit) " more." } }
        }
    }
}
