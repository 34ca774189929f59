//! A new skill's folder, which passes `check` and `test` as it is.

use std::path::{Path, PathBuf};

use skillpkg_format::{Name, Observer, Result, disk, error};
use skillpkg_quality::lint;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Template {
    Instructions,
    Python,
    Node,
    Library,
}

impl Template {
    /// Each file's name and text. The templates end in `.in`, so that no search for skills finds them.
    fn files(self) -> Vec<(&'static str, &'static str)> {
        const FUNCTION: &str = include_str!("templates/function.json.in");
        match self {
            Self::Instructions => vec![("SKILL.md", include_str!("templates/SKILL.md.in"))],
            Self::Python => vec![("skill.json", FUNCTION), ("skill.py", include_str!("templates/skill.py.in"))],
            Self::Node => vec![("skill.json", FUNCTION), ("skill.mjs", include_str!("templates/skill.mjs.in"))],
            Self::Library => vec![
                ("skill.json", include_str!("templates/library.json.in")),
                ("__init__.py", include_str!("templates/__init__.py.in")),
            ],
        }
    }
}

/// Writes a skill named after `folder`, which must be new or empty. Returns its name and files.
pub fn new_skill(folder: &Path, template: Template, observer: &dyn Observer) -> Result<(Name, Vec<PathBuf>)> {
    let typed = std::path::absolute(folder)?.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let name: Name = typed.parse()?;
    if folder.is_file() || disk::if_found(fs_err::read_dir(folder))?.is_some_and(|mut entries| entries.next().is_some())
    {
        return Err(error!(Invalid, "this exists already").at(folder).hint("choose another name"));
    }
    let spelling = lint::spec_name(name.as_str());
    if template == Template::Instructions && typed != spelling {
        let warning =
            error!(Invalid, "agents want a SKILL.md skill's name in lower case, with single hyphens between words");
        observer.warn(warning.hint(format!("name the skill and its folder `{spelling}`")));
    }
    fs_err::create_dir_all(folder)?;
    let entry = if template == Template::Node { "skill.mjs" } else { "skill.py" };
    let write = |(file, text): (&str, &str)| {
        let text =
            text.replace("{{name}}", name.as_str()).replace("{{module}}", name.key()).replace("{{entry}}", entry);
        fs_err::write(folder.join(file), text)?;
        Ok(folder.join(file))
    };
    Ok((name.clone(), template.files().into_iter().map(write).collect::<Result<_>>()?))
}
