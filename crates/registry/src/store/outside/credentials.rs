//! Where the object store is, and the key to it. Only the user's own variables say so, never a registry.

use std::fmt;

use rusty_s3::UrlStyle;
use skillpkg_format::{Result, bail, error};
use url::Url;

/// How to reach an object store.
#[derive(Clone, Default)]
pub struct Credentials {
    key: Option<rusty_s3::Credentials>,
    region: Option<String>,
    endpoint: Option<String>,
}

impl Credentials {
    /// From the usual `AWS_*` variables, which `variable` looks up.
    pub fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Self {
        let get = |name| variable(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
        let key = get("AWS_ACCESS_KEY_ID").zip(get("AWS_SECRET_ACCESS_KEY"));
        Self {
            key: key.map(|(id, secret)| match get("AWS_SESSION_TOKEN") {
                Some(token) => rusty_s3::Credentials::new_with_token(id, secret, token),
                None => rusty_s3::Credentials::new(id, secret),
            }),
            region: get("AWS_REGION").or_else(|| get("AWS_DEFAULT_REGION")),
            endpoint: get("AWS_ENDPOINT_URL_S3").or_else(|| get("AWS_ENDPOINT_URL")),
        }
    }

    pub(super) fn key(&self, url: &str) -> Result<rusty_s3::Credentials> {
        self.key.clone().ok_or_else(|| {
            error!(Denied, "there are no credentials for the object store `{url}`").hint(
                "set `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`, with `AWS_REGION` for Amazon S3 or \
                 `AWS_ENDPOINT_URL` for another store",
            )
        })
    }

    /// `bucket` must be a checked name, since it may become part of a host name.
    pub(super) fn locate(&self, bucket: &str) -> Result<rusty_s3::Bucket> {
        let region = self.region.as_deref().unwrap_or("us-east-1");
        if !region.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)) {
            bail!(Invalid, "`AWS_REGION` must be the name of a region, such as `eu-west-1`");
        }
        let (endpoint, style) = match &self.endpoint {
            Some(endpoint) => (format!("{}/", endpoint.trim_end_matches('/')), UrlStyle::Path),
            // Amazon's certificate covers one label only.
            None => (
                format!("https://s3.{region}.amazonaws.com{}", if region.starts_with("cn-") { ".cn" } else { "" }),
                if bucket.contains('.') { UrlStyle::Path } else { UrlStyle::VirtualHost },
            ),
        };
        let is_plain = |url: &Url| url.username().is_empty() && url.password().is_none() && url.query().is_none();
        let endpoint = Url::parse(&endpoint).ok().filter(is_plain);
        endpoint
            .and_then(|url| rusty_s3::Bucket::new(url, style, bucket.to_owned(), region.to_owned()).ok())
            .ok_or_else(|| {
                error!(Invalid, "the object store's endpoint is not a plain `http://` or `https://` URL")
                    .hint("check `AWS_ENDPOINT_URL_S3` and `AWS_ENDPOINT_URL`")
            })
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").finish_non_exhaustive()
    }
}
