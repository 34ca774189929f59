//! Changes to `skillpkg.toml` that keep its comments, order and line ends.

use skillpkg_format::grant::Grant;
use skillpkg_format::{Name, Result, error};
use toml_edit::{DocumentMut, InlineTable, Item, Table, TableLike, Value};

use crate::Project;
use crate::settings::Want;

pub struct Editor {
    document: DocumentMut,
    crlf: bool,
}

/// The key in `table` that spells `name`, else `name` itself.
fn key_for(table: &dyn TableLike, name: &str) -> String {
    let fold = |byte: u8| if byte == b'-' { b'_' } else { byte.to_ascii_lowercase() };
    let same = |key: &&str| key.len() == name.len() && key.bytes().map(fold).eq(name.bytes().map(fold));
    table.iter().map(|(key, _)| key).find(same).unwrap_or(name).to_owned()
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
        set(table, &key, value);
    }

    pub fn remove_skill(&mut self, env: Option<&Name>, name: &Name) {
        let table = self.table(&path_of(env, "skills"));
        table.remove(&key_for(table, name.as_str()));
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
        let table = self.table(&path_of(env, "grants"));
        table.remove(&key_for(table, name.as_str()));
    }

    /// Sets the default registry of the project, or of `env`. An `id` beside the old location stays.
    pub fn set_registry(&mut self, env: Option<&Name>, location: &str) {
        let (table, key) = match env {
            Some(env) => (self.table(&["env", env.as_str()]), "registry"),
            None => (self.table(&["registries"]), "default"),
        };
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
