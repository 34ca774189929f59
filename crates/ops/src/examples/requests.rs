//! Whether the requests of `intent.examples` find their skill.

use std::collections::BTreeMap;

use skillpkg_format::skill::Skill;
use skillpkg_format::{ErrorKind, Observer, Result};
use skillpkg_quality::search::{Document, Index};
use skillpkg_registry::client::Client;

use super::Trial;
use crate::search::{Query, SearchOptions, search};

const TOP: usize = 5;

/// The registry as it would be searched with the tree published. No request is indexed, or each would find itself.
pub(super) struct Shelf {
    names: Vec<String>,
    index: Index,
}

impl Shelf {
    pub fn new(tree: &[Skill], client: &mut Client, observer: &dyn Observer) -> Result<Self> {
        let everything = Query { limit: usize::MAX, ..Query::default() };
        let published = match search(client, &everything, &SearchOptions::default(), observer) {
            Ok(found) => found.results,
            Err(error) if error.kind == ErrorKind::Unreachable || client.is_offline() => {
                observer.warn(error.context("requests are tried among these skills alone"));
                Vec::new()
            }
            Err(error) => return Err(error),
        };
        // A search puts deprecated skills last, so they displace nothing.
        let published = published.iter().map(|it| &it.summary).filter(|it| it.deprecated.is_none());
        let mut documents: BTreeMap<_, _> = published.map(|it| (&it.name, it.document())).collect();
        documents.extend(tree.iter().map(|it| (&it.name, Document::of(&it.name, &it.manifest))));
        let names = documents.values().map(|it| it.name.clone()).collect();
        Ok(Self { names, index: Index::new(documents.into_values()) })
    }

    pub fn try_requests(&self, skill: &Skill) -> Vec<Trial> {
        let trial = |(number, request): (usize, &String)| {
            let found: Vec<_> = self.index.search(request, TOP).iter().map(|hit| &*self.names[hit.index]).collect();
            let fault = (!found.contains(&skill.name.as_str())).then(|| {
                let instead = if found.is_empty() { String::new() } else { format!(", but `{}`", found.join("`, `")) };
                format!("\"{request}\" does not find this skill{instead}; add its words to the description or keywords")
            });
            Trial::judged(format!("request {number}"), request.as_str().into(), fault)
        };
        (1..).zip(&skill.manifest.intent_examples).map(trial).collect()
    }
}
