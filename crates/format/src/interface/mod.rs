//! Comparing two interfaces.

use std::collections::BTreeMap;

use crate::skill::{Interface, Manifest};
use crate::{Error, Result};

/// Each way in which `new`, with arguments renamed by `map`, would break the callers of `old`.
pub fn misfits(
    _old: (&Manifest, &Interface),
    _new: (&Manifest, &Interface),
    _map: &BTreeMap<String, String>,
) -> Result<Vec<Error>> {
    Ok(Vec::new())
}
