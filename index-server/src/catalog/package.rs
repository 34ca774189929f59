//! What a page shows of a tarball, kept so that a visit need not open it again.

use std::path::Path;
use std::sync::Arc;

use maud::{Markup, html};
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use skillpkg_format::log::Published;
use skillpkg_format::skill::{Manifest, Permission};
use skillpkg_format::{Digest, Kind, Name, Result, error, tarball, text};
use skillpkg_registry::store::Snapshot;

use super::{markdown, parameters};

const KEPT_BYTES: u64 = 8 << 20;
const TYPICAL_BYTES: u64 = 8 << 10;

pub struct Package {
    /// The sections of the main column.
    pub main: Markup,
    pub permissions: Markup,
}

#[derive(Clone)]
struct ByLength;

impl Weighter<Digest, Arc<Package>> for ByLength {
    fn weight(&self, _: &Digest, package: &Arc<Package>) -> u64 {
        (size_of::<Package>() + package.main.0.len() + package.permissions.0.len()) as u64
    }
}

/// By the digest of the release's log entry.
#[derive(Clone)]
pub struct Packages(Arc<Cache<Digest, Arc<Package>, ByLength>>);

impl Packages {
    pub fn new() -> Self {
        Self(Arc::new(Cache::with_weighter((KEPT_BYTES / TYPICAL_BYTES) as usize, KEPT_BYTES, ByLength)))
    }

    pub fn get(&self, snapshot: &Snapshot, name: &Name, published: &Published) -> Result<Arc<Package>> {
        self.0.get_or_insert_with(&published.entry, || {
            let release = &published.release;
            let open = || snapshot.package(&release.digest)?.ok_or_else(|| error!(NotFound, "the tarball is missing"));
            let (contents, bytes) = tarball::instructions(open()?)?;
            contents.check_release(name, release)?;
            let manifest = &contents.manifest;
            let has_schemas = manifest.parameters.is_some() || manifest.returns.is_some();
            let interface = if has_schemas { Some(tarball::describe(open()?)?.1) } else { None };
            let instructions = markdown::render(&text::decode(&bytes, Path::new(manifest.file_name()))?);
            let main = html! {
                @if !instructions.0.is_empty() { article.card.prose { (instructions) } }
                @if let Some(interface) = interface {
                    @if let Some(schema) = &interface.parameters { (parameters::section("Parameters", schema)) }
                    @if let Some(schema) = &interface.returns { (parameters::section("Returns", schema)) }
                }
            };
            Ok(Arc::new(Package { main, permissions: permissions(manifest) }))
        })
    }
}

fn permissions(manifest: &Manifest) -> Markup {
    html! {
        section {
            h2 { "Permissions" }
            .badges {
                @if manifest.kind == Kind::Function { span.badge.kind { "level: " (manifest.level) } }
                @for permission in &manifest.permissions {
                    span.badge.warning {
                        @match permission {
                            Permission::Network => "network",
                            Permission::Read => "reads files",
                            Permission::Write => "writes files",
                        }
                    }
                }
                @for key in &manifest.env_keys { span.badge.warning { "$" (key) } }
            }
            @if let Some(tools) = manifest.front_matter.get("allowed-tools") {
                p { "Agent tools: " code { (parameters::plain(tools)) } }
            } @else if manifest.permissions.is_empty() && manifest.env_keys.is_empty() {
                p.quiet { "Asks for none." }
            }
        }
    }
}
