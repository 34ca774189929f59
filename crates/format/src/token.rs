//! Tokens: EdDSA JSON Web Tokens (RFC 7519, RFC 8037) that a member's key mints for one server.
//!
//! - The header is always `{"alg":"EdDSA","typ":"JWT"}`. It is compared, never read, so no token picks its algorithm.
//! - `iss` is the member's public key line, `aud` the server's URL, `jti` the id by which it can be revoked.
//! - A token grants reading and reporting. Writing always takes a signed entry.

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use ed25519_dalek::Signature;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::key::random_bytes;
use crate::log::{Member, RegistryLog};
use crate::{Error, PublicKey, Result, SecretKey, bail, error};

const FORMAT: u32 = 1;
const HEADER: &str = "eyJhbGciOiJFZERTQSIsInR5cCI6IkpXVCJ9";
const LONGEST: usize = 4096;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claims {
    pub format: u32,
    #[serde(rename = "iss")]
    pub key: PublicKey,
    /// With no `/` at its end.
    #[serde(rename = "aud")]
    pub url: String,
    #[serde(rename = "jti")]
    pub id: String,
    /// In seconds since 1970.
    #[serde(rename = "exp")]
    pub expires: i64,
}

/// A token whose signature holds. It has no `Display`, and its `Debug` hides it, so it reaches no log by accident.
#[derive(Clone)]
pub struct Token {
    text: String,
    pub claims: Claims,
}

impl Token {
    pub fn mint(key: &SecretKey, url: &str, expires: Timestamp) -> Self {
        let (url, id) = (url.trim_end_matches('/').to_owned(), const_hex::encode(random_bytes::<12>()));
        let claims = Claims { format: FORMAT, key: key.public(), url, id, expires: expires.as_second() };
        let signed = format!("{HEADER}.{}", BASE64.encode(serde_json::to_vec(&claims).expect("claims are plain data")));
        Self { text: format!("{signed}.{}", BASE64.encode(key.sign(signed.as_bytes()).to_bytes())), claims }
    }

    /// The secret itself.
    pub fn expose(&self) -> &str {
        &self.text
    }
}

impl Claims {
    /// The member whom these claims admit at `time` to a server with these `urls`.
    pub fn admit<'a>(&self, registry: &'a RegistryLog, urls: &[String], time: Timestamp) -> Result<&'a Member> {
        let mint = "a member mints another with `skillpkg token`";
        if !urls.contains(&self.url) {
            return Err(error!(Denied, "the token is for another URL than this server's").hint(format!(
                "use `{}`, or have the server started with `--url` set to the URL that you use",
                urls.join("` or `")
            )));
        }
        if self.expires <= time.as_second() {
            return Err(error!(Denied, "the token has expired").hint(format!("check this machine's clock; {mint}")));
        }
        match registry.member(&self.key) {
            None => bail!(Denied, "your key is not a member of this registry"),
            Some(member) if member.revoked.is_some() => Err(error!(Denied, "the key of `{}` is revoked", member.name)
                .hint("make a new key, and ask an admin to add it")),
            Some(_) if registry.is_token_revoked(&self.id, &self.key) => {
                Err(error!(Denied, "the token is revoked").hint(mint))
            }
            Some(member) => Ok(member),
        }
    }
}

impl FromStr for Token {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        let read = || {
            let (signed, signature) = text.rsplit_once('.').filter(|_| text.len() <= LONGEST)?;
            let claims: Claims =
                serde_json::from_slice(&BASE64.decode(signed.strip_prefix(HEADER)?.strip_prefix('.')?).ok()?).ok()?;
            let signature = Signature::from_slice(&BASE64.decode(signature).ok()?).ok()?;
            claims.key.verifier().ok()?.verify_strict(signed.as_bytes(), &signature).ok()?;
            (claims.format == FORMAT).then(|| Self { text: text.to_owned(), claims })
        };
        read().ok_or_else(|| {
            error!(Denied, "this is not a skillpkg token, or it is damaged")
                .hint("a member mints one with `skillpkg token`")
        })
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Token").field("claims", &self.claims).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_changed_character_and_no_other_algorithm_is_taken() {
        let token = Token::mint(&SecretKey::from_seed([1; 32]), "https://skills.example.com/", Timestamp::MAX);
        let text = token.expose();
        assert_eq!(text.parse::<Token>().unwrap().claims.url, "https://skills.example.com");
        assert_eq!(BASE64.decode(HEADER).unwrap(), br#"{"alg":"EdDSA","typ":"JWT"}"#);
        for at in 0..text.len() {
            let other = if &text[at..=at] == "A" { "B" } else { "A" };
            assert!(format!("{}{other}{}", &text[..at], &text[at + 1..]).parse::<Token>().is_err(), "{at}");
        }
        let unsigned = format!("{}.{}.", BASE64.encode(r#"{"alg":"none"}"#), text.split('.').nth(1).unwrap());
        assert!(unsigned.parse::<Token>().is_err());
        assert!(!format!("{token:?}").contains(text.rsplit('.').next().unwrap()));
    }
}
