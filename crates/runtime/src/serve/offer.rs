//! What one catalog offers to clients. Each part is made on first use, and kept until the next install.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use skillpkg_format::{Name, Observer};
use skillpkg_quality::search::{Document, Index};

use super::documents::Documents;
use super::mcp::ToolList;
use crate::tools::{self, Tool};
use crate::{Catalog, Skill};

pub struct Offer {
    pub catalog: Arc<Catalog>,
    /// Those that can be called or read, sorted by name.
    pub skills: Vec<Arc<Skill>>,
    tools: OnceLock<Vec<Tool>>,
    pub mcp_tools: OnceLock<ToolList>,
    index: OnceLock<Index>,
    observer: Arc<dyn Observer + Send>,
}

impl Offer {
    pub fn new(catalog: Arc<Catalog>, only: Option<&BTreeSet<Name>>, observer: Arc<dyn Observer + Send>) -> Self {
        let skills = catalog
            .offered()
            .filter(|it| it.is_function() || it.deployed.installed.has_skill_md)
            .filter(|it| only.is_none_or(|only| only.contains(it.name())))
            .cloned()
            .collect();
        Self { catalog, skills, tools: OnceLock::new(), mcp_tools: OnceLock::new(), index: OnceLock::new(), observer }
    }

    pub fn has_skills_of(&self, other: &Self) -> bool {
        self.skills.iter().map(Arc::as_ptr).eq(other.skills.iter().map(Arc::as_ptr))
    }

    pub fn skill(&self, typed: &str) -> Option<&Arc<Skill>> {
        let name: Name = typed.parse().ok()?;
        self.skills.binary_search_by(|it| it.name().cmp(&name)).ok().map(|at| &self.skills[at])
    }

    pub fn tools(&self) -> &[Tool] {
        let served =
            self.catalog.skills().filter(|it| it.manifest().is_none() || self.skill(it.name().as_str()).is_some());
        self.tools.get_or_init(|| tools::offered(served, &*self.observer))
    }

    /// The skills that have a `SKILL.md`.
    pub fn documents(&self) -> impl Iterator<Item = Documents> {
        self.skills.iter().filter_map(Documents::of)
    }

    /// Best first. The first search reads every `SKILL.md`.
    pub fn search(&self, query: &str, limit: usize) -> impl Iterator<Item = &Arc<Skill>> {
        let document = |skill: &Arc<Skill>| {
            let manifest = skill.manifest().expect("an offered skill has a manifest");
            let body = Documents::of(skill).and_then(|it| it.instructions().ok()).unwrap_or_default();
            Document::installed(skill.name(), manifest, body)
        };
        let index = self.index.get_or_init(|| Index::new(self.skills.iter().map(document)));
        index.search(query, limit).into_iter().map(|hit| &self.skills[hit.index])
    }
}
