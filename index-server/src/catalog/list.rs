//! The front page: all skills, or those that match a search.

use axum::extract::{self, State};
use axum::response::Response;
use maud::{Markup, html};
use serde::Deserialize;
use skillpkg_format::text;
use skillpkg_registry::directory::{Finder, Found, Query, Summary};

use super::layout::{Frame, Page};
use crate::routes::Server;

const PAGE_SIZE: usize = 30;
const SHOWN_TAGS: usize = 3;

#[derive(Deserialize)]
pub struct Search {
    #[serde(default)]
    q: String,
    page: Option<u32>,
}

pub async fn page(
    frame: Frame,
    State(server): State<Server>,
    extract::Query(search): extract::Query<Search>,
) -> Response {
    let (words, number) = (search.q.trim().to_owned(), search.page.unwrap_or(1).max(1) as usize);
    let query = Query { words, tags: Vec::new(), owner: None, offset: (number - 1) * PAGE_SIZE, limit: PAGE_SIZE };
    let page = server.directory.read(move |directory| Ok(render(&query.words, number, &directory.search(&query)?)));
    frame.answer(page.await)
}

fn render(words: &str, number: usize, found: &Found) -> Page {
    let pages = found.total.div_ceil(PAGE_SIZE).max(1);
    let content = html! {
        section.hero {
            h1 { "Skills for your agents" }
            form.search role="search" action="./" {
                input type="search" name="q" value=(words) placeholder="What should it do?" aria-label="Search skills";
                button { "Search" }
            }
        }
        p.quiet {
            (text::count(found.total, "skill"))
            @if !words.is_empty() { " for “" (words) "” · " a href="./" { "show all" } }
            @else if found.total == 0 { ". Add the first with " code { "skillpkg publish" } "." }
        }
        ul.skills { @for it in &found.results { (card(&it.summary)) } }
        @if pages > 1 || number > 1 {
            form.pages action="./" {
                @if !words.is_empty() { input type="hidden" name="q" value=(words); }
                button.plain name="page" value=((number - 1).min(pages)) disabled[number == 1] { "Previous" }
                span.quiet { "Page " (number) " of " (pages) }
                button.plain name="page" value=(number + 1) disabled[number >= pages] { "Next" }
            }
        }
    };
    Page { title: if words.is_empty() { "Skills".into() } else { words.into() }, content }
}

fn card(skill: &Summary) -> Markup {
    html! {
        li.card {
            h2 { a href={ "skills/" (skill.name) } { (skill.name) } " " span.version { (skill.version) } }
            p { (skill.description) }
            .badges {
                span.badge.kind { (skill.kind) }
                @if skill.deprecated.is_some() { span.badge.warning { "deprecated" } }
                @for tag in skill.tags.iter().take(SHOWN_TAGS) { span.badge { (tag) } }
            }
        }
    }
}
