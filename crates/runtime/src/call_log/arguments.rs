//! The keyed hash of a call's arguments: the first 64 bits of HMAC-SHA-256 over a form that ignores the order of keys.

use hmac::{Hmac, KeyInit, Mac};
use serde_json::Value;
use sha2::Sha256;

pub type Key = [u8; 32];

pub struct ArgumentHasher(Hmac<Sha256>);

impl ArgumentHasher {
    pub fn new(key: &Key) -> Self {
        Self(Hmac::new_from_slice(key).expect("HMAC takes a key of any length"))
    }

    pub fn hash(&self, arguments: &Value) -> String {
        let mut mac = self.0.clone();
        feed(&mut mac, arguments);
        const_hex::encode(&mac.finalize().into_bytes()[..8])
    }
}

/// Each value starts with its type and length, so no two values feed the same bytes and nothing needs escaping.
fn feed(mac: &mut Hmac<Sha256>, value: &Value) {
    match value {
        Value::Null => head(mac, b'n', 0),
        Value::Bool(truth) => head(mac, b'b', u64::from(*truth)),
        Value::Number(number) => match (number.as_u64(), number.as_i64()) {
            (Some(natural), _) => head(mac, b'+', natural),
            (_, Some(negative)) => head(mac, b'-', negative.unsigned_abs()),
            _ => head(mac, b'.', number.as_f64().map_or(0, f64::to_bits)),
        },
        Value::String(text) => feed_text(mac, text),
        Value::Array(items) => {
            head(mac, b'[', items.len() as u64);
            items.iter().for_each(|item| feed(mac, item));
        }
        Value::Object(fields) => {
            head(mac, b'{', fields.len() as u64);
            let mut fields = Vec::from_iter(fields);
            fields.sort_unstable_by_key(|(key, _)| *key);
            for (key, value) in fields {
                feed_text(mac, key);
                feed(mac, value);
            }
        }
    }
}

fn feed_text(mac: &mut Hmac<Sha256>, text: &str) {
    head(mac, b'"', text.len() as u64);
    mac.update(text.as_bytes());
}

fn head(mac: &mut Hmac<Sha256>, kind: u8, number: u64) {
    mac.update(&[kind]);
    mac.update(&number.to_le_bytes());
}
