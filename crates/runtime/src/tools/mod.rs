//! Function skills as the tool definitions that models are given.
//!
//! A vendor refuses a whole request for one bad tool, so a schema is loosened to what it accepts, and a skill that
//! cannot be expressed is left out with a warning. Calls are still checked against the real schema.

mod loosen;
mod openapi;
mod output;
#[cfg(test)]
mod tests;

use std::str::FromStr;
use std::sync::Arc;

pub(crate) use loosen::object_root;
use serde_json::{Value, json};
use skillpkg_format::{Error, Name, Observer, Result, bail, error, text};

use crate::Skill;

const LONGEST_NAME: usize = 64;
/// The fewest tools that a vendor is known to stop at.
const MOST_TOOLS: usize = 128;
/// Azure's OpenAI service refuses a longer one.
const LONGEST_OPENAI_DESCRIPTION: usize = 1024;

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

/// The functions among `skills` that agents should be shown. It warns of those that are too broken to be called.
pub fn offered<'a>(skills: impl Iterator<Item = &'a Arc<Skill>>, observer: &dyn Observer) -> Vec<Tool> {
    let warn = |fault: Error| observer.warn(fault.context("a skill is left out"));
    let wanted = skills.filter(|skill| skill.is_function() && (skill.is_offered() || skill.manifest().is_none()));
    wanted.flat_map(|skill| Tool::of(skill).map_err(warn)).collect()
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

    /// Its entry in MCP's `tools/list`.
    pub fn for_mcp(&self) -> Value {
        let mut tool = json!({
            "name": self.name,
            "description": self.description,
            "inputSchema": self.input_schema,
            "outputSchema": output::envelope_schema(self.output_schema.as_ref()),
        });
        if let Some(title) = &self.title {
            tool["title"] = title.as_str().into();
        }
        tool
    }

    fn definition(&self, format: Format, observer: &dyn Observer) -> Result<Value> {
        let Self { name, description, input_schema, .. } = self;
        if format == Format::Mcp {
            return Ok(self.for_mcp());
        }
        if name.len() > LONGEST_NAME {
            bail!(Invalid, "its tool name, `{name}`, is longer than {LONGEST_NAME} characters");
        }
        let schema = loosen::for_vendors(input_schema)?;
        let mut parameters = schema["properties"].as_object().into_iter().flat_map(|properties| properties.keys());
        parameters.try_for_each(|parameter| check_parameter(parameter, format))?;
        let mut tool = json!({ "name": name, "description": description });
        if format == Format::Openai && description.chars().count() > LONGEST_OPENAI_DESCRIPTION {
            tool["description"] = String::from_iter(description.chars().take(LONGEST_OPENAI_DESCRIPTION)).into();
            let warning =
                error!(Invalid, "the description of `{name}` is cut to {LONGEST_OPENAI_DESCRIPTION} characters");
            observer.warn(warning.hint("its author can shorten it"));
        }
        match format {
            Format::Anthropic => tool["input_schema"] = schema,
            Format::Gemini => {
                if let Some((field, parameters)) = openapi::parameters(&schema)? {
                    tool[field] = parameters;
                }
            }
            _ => {
                tool["parameters"] = schema;
                tool = json!({ "type": "function", "function": tool });
            }
        }
        Ok(tool)
    }
}

fn check_parameter(name: &str, format: Format) -> Result<()> {
    let is_made_of = |signs: &str| {
        (1..=LONGEST_NAME).contains(&name.len())
            && name.chars().all(|it| it.is_ascii_alphanumeric() || signs.contains(it))
    };
    let rule = match format {
        Format::Anthropic if !is_made_of("_.-") => "digits, `_`, `.` and `-`",
        Format::Gemini if !is_made_of("_") || starts_with_digit(name) => "digits and `_`, with no digit first",
        _ => return Ok(()),
    };
    bail!(Invalid, "its parameter `{name}` is not 1 to {LONGEST_NAME} ASCII letters, {rule}")
}

fn starts_with_digit(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_digit())
}

fn tool_name(skill: &Name) -> String {
    format!("{}{skill}", if starts_with_digit(skill.as_str()) { "_" } else { "" })
}

/// The list that a vendor's API takes as `tools`.
pub fn render(tools: &[Tool], format: Format, observer: &dyn Observer) -> Value {
    let define = |tool: &Tool| {
        tool.definition(format, observer)
            .map_err(|it| observer.warn(it.context(format!("`{}` is left out", tool.skill))))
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
    if format != Format::Mcp && definitions.is_empty() {
        observer.warn(
            error!(NotFound, "there are no tools, and some vendors refuse an empty list")
                .hint("leave `tools` out of the request"),
        );
    }
    match format {
        Format::Gemini if !definitions.is_empty() => json!([{ "functionDeclarations": definitions }]),
        _ => definitions.into(),
    }
}
