//! Checking signatures, one at a time or, in less than half the time, many at once.

use std::cell::RefCell;

use ed25519_dalek::{Signature, VerifyingKey};

/// Where the signatures of a log go to be checked.
pub struct Signatures(Option<RefCell<Batch>>);

#[derive(Default)]
struct Batch {
    messages: Vec<Vec<u8>>,
    signatures: Vec<Signature>,
    keys: Vec<VerifyingKey>,
}

impl Signatures {
    pub(super) fn one_by_one() -> Self {
        Self(None)
    }

    /// What `read` returns, once all signatures that it met are checked. If one is bad, `read` runs again and meets
    /// them one by one, so that it fails at that line.
    ///
    /// A batch may pass an oddly formed signature that would fail alone, but only the key's holder can make one.
    pub fn in_one_batch<T>(read: impl Fn(&Self) -> T) -> T {
        let collector = Self(Some(RefCell::default()));
        let outcome = read(&collector);
        let Batch { messages, signatures, keys } = collector.0.unwrap_or_default().into_inner();
        let messages: Vec<_> = messages.iter().map(Vec::as_slice).collect();
        let all_match = messages.is_empty() || ed25519_dalek::verify_batch(&messages, &signatures, &keys).is_ok();
        if all_match { outcome } else { read(&Self::one_by_one()) }
    }

    /// False if the signature is found to be bad now.
    pub(super) fn take(&self, message: Vec<u8>, signature: Signature, key: &VerifyingKey) -> bool {
        let Some(batch) = &self.0 else { return key.verify_strict(&message, &signature).is_ok() };
        let mut batch = batch.borrow_mut();
        batch.messages.push(message);
        batch.signatures.push(signature);
        batch.keys.push(*key);
        true
    }
}
