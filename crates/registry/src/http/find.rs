//! Asking a server's directory.

use serde::Serialize;
use serde::de::DeserializeOwned;
use skillpkg_format::{Name, Result, bail, error};
use skillpkg_quality::search::Document;

use super::retry::Failure;
use super::{Answer, HttpRemote, MAX_JSON_BYTES};
use crate::directory::{Dependent, Dependents, Finder, Found, Query, Similar, SimilarAnswer, SimilarQuery};
use crate::remote::LogQuery;
use crate::wire;

impl HttpRemote {
    /// The JSON that answers `request`, or `None` if the server has no such call.
    fn json<T: DeserializeOwned>(&self, request: impl Fn() -> Result<Answer, Failure>) -> Result<Option<T>> {
        self.retrying(|| match request()? {
            Answer::Served(body) => {
                let json = body.into_with_config().limit(MAX_JSON_BYTES).read_to_vec()?;
                Ok(serde_json::from_slice(&json).ok())
            }
            Answer::Unknown | Answer::Moved(_) => Ok(None),
        })
    }

    pub(super) fn get_json<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>> {
        self.json(|| self.classify(self.agent.get(self.url_of(path)).call()?))
    }

    pub(super) fn post_json<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<Option<T>> {
        let json = serde_json::to_vec(body).expect("a request is plain data");
        self.json(|| self.answer(path, self.post(path).content_type("application/json").send(&json[..])))
    }

    fn served<T>(&self, answer: Option<T>) -> Result<T> {
        if let Some(answer) = answer {
            return Ok(answer);
        }
        self.get_logs(&LogQuery::default())?;
        Err(error!(Invalid, "`{}` is a static server, which cannot list or search its skills", self.shown())
            .hint("name the git repository that it was checked out from, or a `skillpkg-server`, with `--registry`"))
    }
}

impl Finder for HttpRemote {
    fn search(&self, query: &Query) -> Result<Found> {
        let mut results = Vec::new();
        loop {
            let limit = (query.limit - results.len()).min(wire::MAX_RESULTS);
            let page = Query { offset: query.offset + results.len(), limit, ..query.clone() }.to_url_query();
            let page: Found = self.served(self.get_json(&format!("{}?{page}", wire::SEARCH_PATH))?)?;
            let is_last = page.results.len() < limit;
            results.extend(page.results.into_iter().take(limit));
            if is_last || results.len() == query.limit {
                return Ok(Found { results, total: page.total });
            }
        }
    }

    fn similar(&self, documents: &[Document]) -> Result<Option<Vec<Vec<Similar>>>> {
        let query = SimilarQuery { skills: documents.into() };
        let SimilarAnswer { similar } = self.served(self.post_json(wire::SIMILAR_PATH, &query)?)?;
        if similar.as_ref().is_some_and(|similar| similar.len() != documents.len()) {
            bail!(Untrusted, "the registry at `{}` answered for other skills than it was asked about", self.shown());
        }
        Ok(similar)
    }

    fn dependents(&self, name: &Name) -> Result<Vec<Dependent>> {
        let answer: Dependents = self.served(self.get_json(&format!("{}/{name}", wire::DEPENDENTS_PATH))?)?;
        Ok(answer.dependents)
    }

    fn dependents_at_hand(&self, name: &Name) -> Result<Option<Vec<Dependent>>> {
        let path = format!("{}/{name}?{}", wire::DEPENDENTS_PATH, wire::NO_WAIT);
        Ok(self.get_json::<Option<Dependents>>(&path)?.flatten().map(|answer| answer.dependents))
    }
}
