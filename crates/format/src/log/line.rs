//! One line of a log, and the chain of hashes that joins the lines.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ed25519_dalek::{Signature, VerifyingKey};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Entry, Head, Signatures};
use crate::text::excerpt;
use crate::{Digest, Name, Result, SecretKey, bail, error};

pub const FORMAT: u32 = 1;
pub const MAX_LINE_BYTES: usize = 16 << 20;

const DOMAIN: &[u8] = b"skillpkg-log-entry\0";
const OPEN: &str = r#"{"entry":"#;
const MIDDLE: &str = r#","sig":""#;
const CLOSE: &str = r#""}"#;
const SIGNATURE_CHARS: usize = 88;

/// The lines of `text`, without their line feeds. A last line with none is cut short, and refused.
pub fn lines(text: &[u8]) -> Result<impl Iterator<Item = &str>> {
    let text = str::from_utf8(text).map_err(|_| error!(Untrusted, "the log is not UTF-8 text"))?;
    if !text.is_empty() && !text.ends_with('\n') {
        bail!(Untrusted, "the log ends in the middle of a line");
    }
    Ok(text.split_terminator('\n'))
}

pub struct Line<'a, A> {
    pub entry: Entry<A>,
    pub hash: Digest,
    signed: &'a str,
    signature: &'a str,
}

impl<'a, A: DeserializeOwned> Line<'a, A> {
    /// Splits a line at fixed places, so that it has one spelling and one hash. Checks no signature.
    pub fn parse(line: &'a str) -> Result<Self> {
        if line.len() > MAX_LINE_BYTES {
            bail!(Untrusted, "the line is longer than {} MiB", MAX_LINE_BYTES >> 20);
        }
        let split = || {
            let inner = line.strip_prefix(OPEN)?.strip_suffix(CLOSE)?;
            let (before, signature) = inner.split_at_checked(inner.len().checked_sub(SIGNATURE_CHARS)?)?;
            Some((before.strip_suffix(MIDDLE)?, signature))
        };
        let (signed, signature) = split().ok_or_else(|| error!(Untrusted, "the line is not a signed entry"))?;
        match serde_json::from_str::<Entry<A>>(signed) {
            Ok(entry) if entry.format == FORMAT => Ok(Self { entry, hash: Digest::of(line), signed, signature }),
            parsed => {
                #[derive(Deserialize)]
                struct Versioned {
                    format: u32,
                }
                Err(match (serde_json::from_str(signed), parsed) {
                    (Ok(Versioned { format: FORMAT }) | Err(_), Err(fault)) => {
                        error!(Untrusted, "the entry cannot be read: {}", excerpt(&fault.to_string()))
                    }
                    _ => error!(Invalid, "the entry is in a format that this skillpkg does not know")
                        .hint("upgrade skillpkg"),
                })
            }
        }
    }

    pub(super) fn verify(&self, key: &VerifyingKey, signatures: &Signatures) -> Result<()> {
        let signature = STANDARD.decode(self.signature).ok().and_then(|bytes| Signature::from_slice(&bytes).ok());
        let message = [DOMAIN, self.signed.as_bytes()].concat();
        if !signature.is_some_and(|signature| signatures.take(message, signature, key)) {
            bail!(Untrusted, "the signature does not match the entry");
        }
        Ok(())
    }
}

/// The hashes of a log's lines so far, and what each next line must name.
#[derive(Clone, Debug)]
pub(super) struct Chain {
    pub registry: Option<Digest>,
    pub skill: Option<Name>,
    pub hashes: Vec<Digest>,
}

impl Chain {
    pub fn head(&self) -> Option<Head> {
        self.hashes.last().map(|&hash| Head { lines: self.hashes.len(), hash })
    }

    pub fn contains(&self, head: Head) -> bool {
        head.lines.checked_sub(1).and_then(|index| self.hashes.get(index)) == Some(&head.hash)
    }

    pub fn check_link<A>(&self, entry: &Entry<A>) -> Result<()> {
        if entry.registry != self.registry {
            bail!(Untrusted, "the entry belongs to another registry");
        }
        if entry.skill != self.skill {
            bail!(Untrusted, "the entry belongs to another log");
        }
        if entry.prev.as_ref() != self.hashes.last() {
            bail!(Untrusted, "the entry does not follow the line before it: a line was changed, dropped or moved");
        }
        Ok(())
    }

    /// The next line, with its line feed.
    pub fn sign<A: Serialize>(&self, action: A, key: &SecretKey, time: Timestamp) -> String {
        let entry = Entry {
            format: FORMAT,
            registry: self.registry,
            skill: self.skill.clone(),
            prev: self.hashes.last().copied(),
            time: Timestamp::from_second(time.as_second()).unwrap_or(time),
            key: key.public(),
            action,
        };
        let signed = serde_json::to_string(&entry).expect("an entry is plain data");
        let signature = STANDARD.encode(key.sign(&[DOMAIN, signed.as_bytes()].concat()).to_bytes());
        format!("{OPEN}{signed}{MIDDLE}{signature}{CLOSE}\n")
    }
}
