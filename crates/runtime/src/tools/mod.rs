//! Function skills as the tool definitions that models are given.
//!
//! A vendor refuses a whole request for one bad tool, so a schema is loosened to what it accepts, and a skill that
//! cannot be expressed is left out with a warning. Calls are still checked against the real schema.

mod loosen;
mod openapi;
#[cfg(test)]
mod tests;

use std::str::FromStr;

pub(crate) use loosen::object_root;
use serde_json::{Value, json};
use skillpkg_format::{Error, Name, Observer, Result, bail, error, text};

use crate::{Catalog, Skill};

const LONGEST_NAME: usize = 64;
/// The fewest tools that a vendor is known to stop at.
const MOST_TOOLS: usize = 128;

#[derive(Clone, Debug, PartialEq)]
pub struct Tool {
    /// The skill's name, after a `_` if it starts with a digit.
    pub name: String,
    pub skill: Name,
    pub title: Option<String>,
    pub description: String,
    /// Its root is an object with no `oneOf`, `anyOf` or `allOf`.
    pub input_schema: Value,
    /// Of the envelope's `data`.
    pub output_schema: Option<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Openai,
    Anthropic,
    Gemini,
    Qwen,
    Mcp,
}

impl Format {
    pub const NAMES: [&str; 5] = ["openai", "anthropic", "gemini", "qwen", "mcp"];
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match Self::NAMES.iter().position(|name| name.eq_ignore_ascii_case(text.trim())) {
            Some(index) => Ok([Self::Openai, Self::Anthropic, Self::Gemini, Self::Qwen, Self::Mcp][index]),
            None => {
                Err(error!(Invalid, "`{text}` is not a tool format")
                    .hint(format!("use one of {}", Self::NAMES.join(", "))))
            }
        }
    }
}

/// The skill that a tool's name stands for.
pub fn skill_name(tool_name: &str) -> &str {
    tool_name.strip_prefix('_').unwrap_or(tool_name)
}

/// The function skills that agents should be shown, sorted by name.
pub fn offered(catalog: &Catalog) -> Vec<Tool> {
    offered_or_why_not(catalog).flatten().collect()
}

/// As [`offered`], with an error in place of each skill that is too broken to be called.
pub fn offered_or_why_not(catalog: &Catalog) -> impl Iterator<Item = Result<Tool>> {
    let functions = catalog.skills().filter(|skill| skill.is_function());
    functions.filter(|skill| skill.is_offered() || skill.manifest().is_none()).map(|skill| Tool::of(skill))
}

impl Tool {
    fn of(skill: &Skill) -> Result<Self> {
        let (manifest, interface) = skill.deployed.description.as_ref().map_err(Clone::clone)?;
        skill.schemas()?;
        let name = skill.name();
        let input_schema =
            loosen::object_root(interface.parameters.as_ref()).map_err(|it| it.context(format!("`{name}`")))?;
        let mut description =
            if manifest.description.is_empty() { name.to_string() } else { manifest.description.clone() };
        if let Some(notice) = skill.deprecation_notice() {
            description = format!("{notice}.\n{description}");
        }
        for first in &manifest.depends_on {
            description += &format!("\nCall `{}` first.", tool_name(first));
        }
        Ok(Self {
            name: tool_name(name),
            skill: name.clone(),
            title: manifest.title.clone(),
            description,
            input_schema,
            output_schema: interface.returns.clone(),
        })
    }

    fn definition(&self, format: Format) -> Result<Value> {
        let Self { name, description, input_schema, .. } = self;
        if format == Format::Mcp {
            return Ok(json!({ "name": name, "description": description, "inputSchema": input_schema }));
        }
        if name.len() > LONGEST_NAME {
            bail!(Invalid, "its tool name, `{name}`, is longer than {LONGEST_NAME} characters");
        }
        let schema = loosen::for_vendors(input_schema)?;
        let is_plain = |key: &&String| {
            (1..=LONGEST_NAME).contains(&key.len()) && key.chars().all(|it| Name::allows(it) || it == '.')
        };
        let parameters = schema["properties"].as_object().into_iter().flat_map(|properties| properties.keys());
        let odd_parameter = parameters.into_iter().find(|key| !is_plain(key));
        Ok(match (format, odd_parameter) {
            (Format::Anthropic | Format::Gemini, Some(key)) => {
                bail!(
                    Invalid,
                    "its parameter `{key}` is not 1 to {LONGEST_NAME} ASCII letters, digits, `_`, `.` and `-`"
                )
            }
            (Format::Anthropic, _) => json!({ "name": name, "description": description, "input_schema": schema }),
            (Format::Gemini, _) => match openapi::parameters(&schema)? {
                Some(parameters) => json!({ "name": name, "description": description, "parameters": parameters }),
                None => json!({ "name": name, "description": description }),
            },
            _ => {
                json!({ "type": "function", "function": { "name": name, "description": description, "parameters": schema } })
            }
        })
    }
}

fn tool_name(skill: &Name) -> String {
    let starts_with_digit = skill.as_str().starts_with(|first: char| first.is_ascii_digit());
    format!("{}{skill}", if starts_with_digit { "_" } else { "" })
}

/// The list that a vendor's API takes as `tools`.
pub fn render(tools: &[Tool], format: Format, observer: &dyn Observer) -> Value {
    let define = |tool: &Tool| {
        tool.definition(format).map_err(|it| observer.warn(it.context(format!("`{}` is left out", tool.skill))))
    };
    let definitions: Vec<_> = tools.iter().flat_map(define).collect();
    if format != Format::Mcp && definitions.len() > MOST_TOOLS {
        let warning = error!(
            Invalid,
            "there are {}, and some vendors take at most {MOST_TOOLS}",
            text::count(definitions.len(), "tool")
        );
        observer.warn(warning.hint("narrow the list with `--only`, or use `skillpkg serve --discover`"));
    }
    match format {
        Format::Gemini if !definitions.is_empty() => json!([{ "functionDeclarations": definitions }]),
        _ => definitions.into(),
    }
}
