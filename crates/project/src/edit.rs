//! Changes to `skillpkg.toml` that keep its comments, order and line ends.

use std::ops::Range;

use skillpkg_format::grant::Grant;
use skillpkg_format::{Name, Result, error};
use toml_edit::{Document, DocumentMut, InlineTable, Item, Table, TableLike, Value};

use crate::Project;
use crate::settings::Want;

pub struct Editor {
    document: DocumentMut,
    crlf: bool,
}

/// The key in `table` that spells `name`, else `name` itself.
fn key_for(table: &dyn TableLike, name: &str) -> String {
    let fold = |byte: u8| if byte == b'-' { b'_' } else { byte.to_ascii_lowercase() };
    let same = |key: &&str| key.trim().len() == name.len() && key.trim().bytes().map(fold).eq(name.bytes().map(fold));
    table.iter().map(|(key, _)| key).find(same).unwrap_or(name).to_owned()
}

/// Where in `text` the value at `keys` is; failing that, the nearest table above it.
pub fn span_of(text: &str, keys: &[&str]) -> Option<Range<usize>> {
    let document = Document::parse(text).ok()?;
    let (mut item, mut span) = (document.as_item(), None);
    for key in keys {
        let Some((key, inner)) = item.as_table_like().and_then(|it| it.get_key_value(&key_for(it, key))) else { break };
        (item, span) = (inner, inner.as_value().and_then(Value::span).or(key.span()).or(span));
    }
    span
}

/// Sets a value, keeping the comment beside the old one.
fn set(table: &mut dyn TableLike, key: &str, mut value: Value) {
    match table.get_mut(key) {
        Some(Item::Value(old)) => {
            *value.decor_mut() = old.decor().clone();
            *old = value;
        }
        _ => drop(table.insert(key, Item::Value(value))),
    }
}

/// The path of the table `name` in the project, or in `env`.
fn path_of<'a>(env: Option<&'a Name>, name: &'a str) -> Vec<&'a str> {
    env.map_or(vec![name], |env| vec!["env", env.as_str(), name])
}

impl Editor {
    pub fn new(project: &Project) -> Result<Self> {
        let text = project.text.as_deref().unwrap_or("[skills]\n");
        let document = text.parse().map_err(|fault| error!(Invalid, "{fault}").at(project.settings_path()))?;
        Ok(Self { document, crlf: text.contains("\r\n") })
    }

    /// The table at `path`, made if need be.
    fn table(&mut self, path: &[&str]) -> &mut dyn TableLike {
        path.iter().fold(self.document.as_table_mut(), |table: &mut dyn TableLike, name| {
            let mut empty = Table::new();
            empty.set_implicit(true);
            let key = key_for(table, name);
            if !table.contains_key(&key) {
                table.insert(&key, Item::Table(empty));
            }
            table.get_mut(&key).and_then(Item::as_table_like_mut).expect("the settings were parsed, so this is a table")
        })
    }

    /// Sets a skill in `[skills]`, or in the table of `env`.
    pub fn set_skill(&mut self, env: Option<&Name>, name: &Name, want: &Want) {
        let fields = |fields: &[(&str, Option<&str>)]| {
            Value::from(fields.iter().filter_map(|(key, value)| Some((*key, (*value)?))).collect::<InlineTable>())
        };
        let value = match want {
            Want::Registry { range, registry: None } => range.as_str().into(),
            Want::Registry { range, registry: Some(registry) } => {
                fields(&[("version", Some(range.as_str())), ("registry", Some(registry.as_str()))])
            }
            Want::Path { path } => fields(&[("path", Some(path))]),
            Want::Git { url, reference, path } => fields(&[
                ("git", Some(url.as_str())),
                ("path", path.as_deref().map(|path| if path.is_empty() { "." } else { path })),
                ("ref", reference.as_ref().map(|it| it.as_str())),
            ]),
        };
        let table = self.table(&path_of(env, "skills"));
        let key = key_for(table, name.as_str());
        let Some(Item::Table(own)) = table.get_mut(&key) else { return set(table, &key, value) };
        // A skill that has a table of its own keeps it, and the comments in it.
        let fields = match value {
            Value::InlineTable(fields) => fields,
            range => InlineTable::from_iter([("version", range)]),
        };
        own.retain(|key, _| fields.contains_key(key));
        fields.into_iter().for_each(|(key, value)| set(own, &key, value));
    }

    pub fn remove_skill(&mut self, env: Option<&Name>, name: &Name) {
        self.remove(&path_of(env, "skills"), name);
    }

    /// Removes an entry, and keeps the comment lines above it: they may head a group, or be entries in waiting.
    fn remove(&mut self, path: &[&str], name: &Name) {
        let table = self.table(path);
        let key = key_for(table, name.as_str());
        let above = table.get_key_value(&key).and_then(|(key, item)| match item {
            Item::Table(own) => own.decor().prefix(),
            _ => key.leaf_decor().prefix(),
        });
        let comments = above.and_then(|it| it.as_str()).filter(|it| it.contains('#')).map(str::to_owned);
        let before = comments.as_ref().map(|_| self.document.to_string());
        self.table(path).remove(&key);
        let Some((comments, before)) = comments.zip(before) else { return };
        // The comments go back at the first line that differs.
        let after = self.document.to_string();
        let lines = before.split_inclusive('\n').zip(after.split_inclusive('\n'));
        let (head, tail) = after.split_at(lines.take_while(|(old, new)| old == new).map(|(old, _)| old.len()).sum());
        let comments = comments.replace('\r', "");
        let comments = comments.trim_end_matches([' ', '\t']);
        let comments = if head.ends_with("\n\n") { comments.trim_start_matches('\n') } else { comments };
        if let Ok(document) = [head, comments, tail].concat().parse() {
            self.document = document;
        }
    }

    /// Sets the keys that `grant` has, and leaves the others.
    pub fn set_grant(&mut self, env: Option<&Name>, name: &Name, grant: &Grant) {
        let Ok(toml::Value::Table(keys)) = toml::Value::try_from(grant) else { unreachable!("a grant is a table") };
        let table = self.table(&[path_of(env, "grants"), vec![name.as_str()]].concat());
        for (key, value) in keys {
            set(table, &key, value.to_string().parse().expect("TOML reads what it writes"));
        }
    }

    pub fn remove_grant(&mut self, env: Option<&Name>, name: &Name) {
        self.remove(&path_of(env, "grants"), name);
    }

    /// Sets the default registry of the project, or of `env`. An `id` beside the old location stays.
    pub fn set_registry(&mut self, env: Option<&Name>, location: &str) {
        let (table, key) = match env {
            Some(env) => (self.table(&["env", env.as_str()]), "registry"),
            None => (self.table(&["registries"]), "default"),
        };
        let key = &key_for(table, key);
        match table.get_mut(key).and_then(Item::as_table_like_mut) {
            Some(setting) => set(setting, "url", location.into()),
            None => set(table, key, location.into()),
        }
    }

    pub fn text(&self) -> String {
        let text = self.document.to_string();
        if self.crlf { text.replace("\r\n", "\n").replace('\n', "\r\n") } else { text }
    }
}
