//! Schemas that `$ref` other files, made self-contained.
//!
//! A reference is a relative path to a `.json` file, from the file that holds it. One that climbs N folders out of the
//! skill is packed at `.shared-schemas/N/` and the rest of its path, so no manifest or schema has to be rewritten.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};

use super::tree::Tree;
use super::{Manifest, root, syntax};
use crate::{Name, Result, bail, disk, error};

/// The folder of a packed skill that holds the schemas from outside it.
pub const SHARED_SCHEMAS: &str = ".shared-schemas";

const MAX_SCHEMA_FILES: usize = 100;
const MAX_DEFINITIONS: usize = 1000;
/// Of the files that references reach, and of all that they bring into one schema.
const MAX_BUNDLED_BYTES: usize = 8 << 20;

/// A skill's schemas, with what they need from other files copied under `$defs`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Interface {
    pub parameters: Option<Value>,
    pub returns: Option<Value>,
}

pub(crate) fn is_schema_file(path: &str) -> bool {
    Path::new(path).extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
}

/// A file as seen from the skill's folder: `up` folders out, then down `path`.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct SchemaFile {
    up: usize,
    path: String,
}

impl SchemaFile {
    pub fn packed_path(&self) -> String {
        if self.is_shared() { format!("{SHARED_SCHEMAS}/{}/{}", self.up, self.path) } else { self.path.clone() }
    }

    pub(super) fn is_shared(&self) -> bool {
        self.up > 0
    }

    fn relative_path(&self) -> String {
        "../".repeat(self.up) + &self.path
    }

    /// Where the file really is, if it exists, for the skill in `folder`.
    pub(super) fn in_source(&self, folder: &Path, tree: &Tree) -> Result<Option<PathBuf>> {
        resolve(&folder.join(self.relative_path()), tree)
    }

    fn join(&self, reference: &str) -> Self {
        let mut up = self.up;
        let mut parts: Vec<_> = self.path.split('/').collect();
        parts.pop();
        for part in reference.split('/') {
            match part {
                "" | "." => {}
                ".." => up += usize::from(parts.pop().is_none()),
                part => parts.push(part),
            }
        }
        Self { up, path: parts.join("/") }
    }
}

fn resolve(path: &Path, tree: &Tree) -> Result<Option<PathBuf>> {
    let real = disk::if_found(fs_err::canonicalize(path))?.filter(|real| real.is_file());
    real.map(|real| tree.check(&real).map(|()| real)).transpose()
}

impl Manifest {
    /// The self-contained schemas of the skill in `folder`, reading nothing outside `tree_root`.
    ///
    /// An unpacked skill holds all that it needs, so its `tree_root` is `folder` itself.
    pub fn interface(&self, folder: &Path, tree_root: &Path) -> Result<Interface> {
        self.interface_noting(folder, tree_root, &mut Vec::new())
    }

    /// As [`Self::interface`]. Each file that it reads is added to `read`, also if it then fails.
    pub fn interface_noting(&self, folder: &Path, tree_root: &Path, read: &mut Vec<PathBuf>) -> Result<Interface> {
        self.interface_from(|file| {
            let tree = Tree::new([fs_err::canonicalize(folder)?, fs_err::canonicalize(tree_root)?]);
            let source = match resolve(&folder.join(file.packed_path()), &tree)? {
                None => file.in_source(folder, &tree)?,
                packed => packed,
            };
            read.extend(source.clone());
            source.map(|source| root::read_capped(&source)).transpose()
        })
    }

    pub(crate) fn interface_from(
        &self,
        mut load: impl FnMut(&SchemaFile) -> Result<Option<Vec<u8>>>,
    ) -> Result<Interface> {
        let (mut documents, mut loaded) = (HashMap::new(), 0);
        let mut load = |file: &SchemaFile| {
            let bytes = load(file)?;
            loaded += bytes.as_ref().map_or(0, Vec::len);
            check_total(loaded).map(|()| bytes)
        };
        let mut bundle = |schema: &Option<Value>| {
            let mut bundler = Bundler {
                load: &mut load,
                documents: &mut documents,
                names: HashMap::new(),
                taken: HashSet::new(),
                waiting: Vec::new(),
                bytes: 0,
            };
            schema.clone().map(|schema| bundler.bundle(schema)).transpose()
        };
        Ok(Interface { parameters: bundle(&self.parameters)?, returns: bundle(&self.returns)? })
    }
}

fn check_total(bytes: usize) -> Result<()> {
    if bytes > MAX_BUNDLED_BYTES {
        bail!(Invalid, "the referenced schemas come to more than {} MiB", MAX_BUNDLED_BYTES >> 20);
    }
    Ok(())
}

struct Bundler<'a> {
    load: &'a mut dyn FnMut(&SchemaFile) -> Result<Option<Vec<u8>>>,
    documents: &'a mut HashMap<SchemaFile, Value>,
    /// The key under `$defs` of each file and fragment.
    names: HashMap<(SchemaFile, String), String>,
    taken: HashSet<String>,
    /// Definitions whose own references are still to be followed.
    waiting: Vec<(String, SchemaFile, Value)>,
    bytes: usize,
}

impl Bundler<'_> {
    fn bundle(&mut self, mut schema: Value) -> Result<Value> {
        let own = schema.get("$defs").and_then(Value::as_object);
        self.taken.extend(own.into_iter().flat_map(|own| own.keys().cloned()));
        self.rewrite(&mut schema, &SchemaFile::default())?;
        let mut definitions = Map::new();
        while let Some((name, file, mut definition)) = self.waiting.pop() {
            self.rewrite(&mut definition, &file)?;
            definitions.insert(name, definition);
        }
        let Some(root) = schema.as_object_mut().filter(|_| !definitions.is_empty()) else { return Ok(schema) };
        // Tool definitions need `type` and `properties` at the root, not behind a reference.
        for _ in 0..definitions.len() {
            let name = root.get("$ref").and_then(|reference| reference.as_str()?.strip_prefix("#/$defs/"));
            let Some(Value::Object(target)) = name.and_then(|name| definitions.get(name)) else { break };
            if !root.keys().all(|key| key.starts_with('$') || key == "title" || key == "description") {
                break;
            }
            root.shift_remove("$ref");
            for (key, value) in target {
                root.entry(key).or_insert_with(|| value.clone());
            }
        }
        match root.entry("$defs").or_insert_with(|| Map::new().into()) {
            Value::Object(own) => own.extend(definitions),
            _ => bail!(Invalid, "`$defs` must be a table of schemas"),
        }
        Ok(schema)
    }

    /// Points each reference to a file, in a schema from `file`, at a definition instead.
    fn rewrite(&mut self, schema: &mut Value, file: &SchemaFile) -> Result<()> {
        let keywords = match schema {
            Value::Object(keywords) => keywords,
            Value::Array(schemas) => return schemas.iter_mut().try_for_each(|schema| self.rewrite(schema, file)),
            _ => return Ok(()),
        };
        if !file.path.is_empty() {
            // An `$id` would change what `#` means. The rest are copied when something refers to them.
            keywords.retain(|key, _| !matches!(key.as_str(), "$id" | "$schema" | "$anchor" | "$defs" | "definitions"));
        }
        for (keyword, value) in keywords {
            match (keyword.as_str(), value) {
                ("$ref", Value::String(reference)) => {
                    let name = self
                        .define(reference, file)
                        .map_err(|fault| fault.context(format_args!("`$ref` `{reference}`")))?;
                    if let Some(name) = name {
                        *reference = format!("#/$defs/{name}");
                    }
                }
                ("const" | "default" | "enum" | "examples", _) => {}
                (
                    "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions",
                    Value::Object(schemas),
                ) => schemas.values_mut().try_for_each(|schema| self.rewrite(schema, file))?,
                (_, value) => self.rewrite(value, file)?,
            }
        }
        Ok(())
    }

    /// The name of the definition for `reference`, or `None` if it names no file.
    fn define(&mut self, reference: &str, from: &SchemaFile) -> Result<Option<String>> {
        let (path, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        if path.starts_with('/') || path.starts_with("file:") {
            bail!(Invalid, "a schema file must be named by a relative path");
        }
        if path.contains(':') || (path.is_empty() && from.path.is_empty()) {
            return Ok(None);
        }
        let [path, fragment] = [path, fragment].map(|part| percent_decode_str(part).decode_utf8_lossy());
        let target = (if path.is_empty() { from.clone() } else { from.join(&path) }, fragment.into_owned());
        if let Some(name) = self.names.get(&target) {
            return Ok(Some(name.clone()));
        }
        if self.names.len() == MAX_DEFINITIONS {
            bail!(Invalid, "one schema refers to more than {MAX_DEFINITIONS} others");
        }
        let (file, fragment) = &target;
        let document = self.document(file)?;
        let found = document.pointer(fragment).or_else(|| anchored(document, fragment));
        let definition =
            found.ok_or_else(|| error!(Invalid, "`{}` has no `#{fragment}`", file.relative_path()))?.clone();
        self.bytes += definition.to_string().len();
        check_total(self.bytes)?;
        let label = if fragment.is_empty() { &file.path[..file.path.len() - ".json".len()] } else { fragment };
        let mut name = label.rsplit('/').next().unwrap_or_default().replace(|character| !Name::allows(character), "_");
        while !self.taken.insert(name.clone()) {
            name = format!("{name}_{}", self.names.len());
        }
        self.waiting.push((name.clone(), file.clone(), definition));
        self.names.insert(target, name.clone());
        Ok(Some(name))
    }

    fn document(&mut self, file: &SchemaFile) -> Result<&Value> {
        if !self.documents.contains_key(file) {
            let path = file.relative_path();
            if !is_schema_file(&path) {
                bail!(Invalid, "a schema file's name must end in `.json`");
            }
            if self.documents.len() == MAX_SCHEMA_FILES {
                bail!(Invalid, "the skill refers to more than {MAX_SCHEMA_FILES} schema files");
            }
            let bytes = (self.load)(file)?.ok_or_else(|| error!(Invalid, "`{path}` is missing, or is ignored"))?;
            let path = Path::new(&path);
            let document = root::decode(&bytes, path).and_then(|text| syntax::from_json(&text, path));
            self.documents.insert(file.clone(), document.map_err(|fault| error!(Invalid, "{fault}"))?);
        }
        Ok(&self.documents[file])
    }
}

fn anchored<'a>(schema: &'a Value, anchor: &str) -> Option<&'a Value> {
    match schema {
        Value::Object(keywords) if keywords.get("$anchor").is_some_and(|name| name == anchor) => Some(schema),
        Value::Object(keywords) => keywords.values().find_map(|inner| anchored(inner, anchor)),
        Value::Array(schemas) => schemas.iter().find_map(|inner| anchored(inner, anchor)),
        _ => None,
    }
}
