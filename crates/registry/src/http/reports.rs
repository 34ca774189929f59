//! Sending reports to a server, and reading them. All of it takes a member's token.

use serde::de::{DeserializeOwned, IgnoredAny};
use skillpkg_format::{Name, Result, error};
use skillpkg_quality::health::report::{Report, Usage};
use url::form_urlencoded::Serializer;

use super::HttpRemote;

/// `POST` takes a [`Report`]. `GET`, with `project` and `env`, answers a list of them.
pub const REPORTS_PATH: &str = "api/v1/reports";
/// Followed by a skill's name. It answers a list of [`Usage`].
pub const USAGE_PATH: &str = "api/v1/usage";

impl HttpRemote {
    /// Sending one twice changes nothing.
    pub fn send_report(&self, report: &Report) -> Result<()> {
        self.kept::<IgnoredAny>(self.post_json(REPORTS_PATH, report)?).map(drop)
    }

    pub fn reports(&self, project: &str, env: &Name) -> Result<Vec<Report>> {
        let query = Serializer::new(String::new()).extend_pairs([("project", project), ("env", env.as_str())]).finish();
        self.kept(self.get_json(&format!("{REPORTS_PATH}?{query}"))?)
    }

    pub fn usage(&self, skill: &Name) -> Result<Vec<Usage>> {
        self.kept(self.get_json(&format!("{USAGE_PATH}/{skill}"))?)
    }

    fn kept<T: DeserializeOwned>(&self, answer: Option<T>) -> Result<T> {
        answer.ok_or_else(|| {
            error!(NotFound, "the registry at `{}` keeps no reports", self.shown())
                .hint("only a `skillpkg-server` does: name one with `--registry`")
        })
    }
}
