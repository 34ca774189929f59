//! The tarballs that a server sends on a guess. They wait on the connection until the resolver has chosen.

use std::collections::BTreeSet;
use std::io::{BufReader, Read};

use skillpkg_format::{Digest, Result};
use ureq::BodyReader;

use super::spool;
use crate::wire::{Decoder, MAX_FORESEEN_BYTES};

/// The unread rest of a reply.
pub struct Foreseen(pub(super) Decoder<BufReader<BodyReader<'static>>>);

impl Foreseen {
    /// Hands over those that are `wanted`, and passes over the wrong guesses.
    ///
    /// A stream that fails or runs past its limit just ends: whatever is still missing is then asked for by name.
    pub fn deliver(
        mut self,
        mut wanted: BTreeSet<Digest>,
        mut receive: impl FnMut(Digest, u64, &mut dyn Read) -> Result<()>,
    ) -> Result<()> {
        let mut bytes = 0;
        while !wanted.is_empty()
            && let Ok(Some((digest, size))) = self.0.package()
        {
            bytes += size;
            if bytes > MAX_FORESEEN_BYTES {
                break;
            }
            if wanted.remove(&digest) {
                let Ok((_, mut body)) = spool(&mut self.0) else { break };
                receive(digest, size, &mut body)?;
            }
        }
        Ok(())
    }
}
