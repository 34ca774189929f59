//! Who in a registry uses a skill.

use skillpkg_format::{Name, Observer, Result};
use skillpkg_registry::client::Client;
pub use skillpkg_registry::directory::Dependent;

/// The skills whose latest release depends on `name` and is not yanked, by name. The answer is not verified.
pub fn dependents(client: &mut Client, name: &Name, observer: &dyn Observer) -> Result<Vec<Dependent>> {
    client.finder(observer)?.dependents(name)
}
