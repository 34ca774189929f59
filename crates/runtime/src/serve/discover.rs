//! Two tools in place of all skills, so that a model reads the few definitions that it needs.

use std::sync::{Arc, LazyLock};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use skillpkg_format::call::{Envelope, code};
use skillpkg_format::{Error, ErrorKind, Result, text};

use super::documents::SKILL_MD;
use super::offer::Offer;
use super::{Server, own_envelope};
use crate::tools::{self, Tool};
use crate::{Failure, Skill};

pub const FIND: &str = "find_skills";
pub const CALL: &str = "call_skill";
const MOST_FOUND: usize = 5;

pub static TOOLS: LazyLock<[Tool; 2]> = LazyLock::new(|| {
    let tool = |name: &str, description: &str, input_schema| Tool {
        name: name.into(),
        skill: name.parse().expect("a valid name"),
        title: None,
        description: description.into(),
        input_schema,
        output_schema: None,
    };
    let query = json!({ "type": "string", "description": "The task, in a few words" });
    let name = json!({ "type": "string", "description": "A name that find_skills returned" });
    let arguments = json!({ "type": "object", "description": "Arguments that fit the skill's input_schema" });
    [
        tool(
            FIND,
            "Search the installed skills for a task. Returns up to five, best first, each with its input_schema. \
             Use it before call_skill, and try other words if nothing fits.",
            json!({ "type": "object", "properties": { "query": query }, "required": ["query"] }),
        ),
        tool(
            CALL,
            "Use a skill that find_skills returned. A function skill runs and returns its result. An instructions \
             skill returns text for you to follow.",
            json!({
                "type": "object",
                "properties": { "name": name, "arguments": arguments },
                "required": ["name"],
                "additionalProperties": false,
            }),
        ),
    ]
});

#[derive(Deserialize)]
struct Find {
    query: String,
}

/// Strict, because a model that puts the skill's arguments beside `name` must be told so.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Call {
    name: String,
    #[serde(default)]
    arguments: Value,
}

#[derive(Deserialize)]
struct Open {
    path: Option<String>,
}

pub async fn find(server: &Server, arguments: Value, trace: Option<String>) -> Envelope {
    let outcome = async {
        let Find { query } = parse(arguments)?;
        let search =
            move |offer: &Offer| Ok(offer.search(&query, MOST_FOUND).filter_map(|it| define(offer, it)).collect());
        let skills: Vec<Value> = server.reading(search).await.map_err(failure)?;
        let summary = format!("found {}", text::count(skills.len(), "skill"));
        Ok((json!({ "skills": skills }), summary))
    };
    own_envelope(FIND, outcome.await, trace)
}

pub async fn call(server: &Server, arguments: Value, trace: Option<String>) -> Envelope {
    let Call { name, arguments } = match parse(arguments) {
        Ok(call) => call,
        Err(failure) => return own_envelope(CALL, Err(failure), trace),
    };
    let offer = server.offer_of(server.runtime.catalog().await);
    let Some(skill) = offer.skill(tools::skill_name(&name)).filter(|it| !it.is_function()) else {
        return server.call_skill(&name, arguments, trace).await;
    };
    let mut envelope = own_envelope(skill.name().as_str(), open(server, skill, arguments).await, trace);
    envelope.meta.version = Some(skill.locked().version.clone());
    envelope
}

/// One file of an instructions skill, for clients that have tools and nothing else.
async fn open(server: &Server, skill: &Skill, arguments: Value) -> Result<(Value, String), Failure> {
    let path = parse::<Option<Open>>(arguments)?.and_then(|it| it.path).unwrap_or_else(|| SKILL_MD.into());
    let (name, summary) = (skill.name().clone(), format!("{path} of {}", skill.name()));
    let read = move |offer: &Offer| -> Result<Value> {
        let documents = offer.documents_of(name.as_str())?;
        let files: Vec<_> = documents.files()?.into_iter().map(|it| it.path).collect();
        Ok(json!({ "text": text::decode(&documents.read(&path)?, path.as_ref())?, "files": files }))
    };
    Ok((server.reading(read).await.map_err(failure)?, summary))
}

/// `None` for a function that is too broken to be called.
fn define(offer: &Offer, skill: &Arc<Skill>) -> Option<Value> {
    let mut found = match offer.tools().iter().find(|tool| tool.skill == *skill.name()) {
        Some(tool) => json!({
            "name": tool.name,
            "description": tool.description,
            "input_schema": tool.input_schema,
            "output_schema": tool.output_schema,
        }),
        None if skill.is_function() => return None,
        None => {
            let path = json!({ "type": "string", "description": "A file of the skill", "default": SKILL_MD });
            json!({
                "name": skill.name(),
                "description": skill.manifest().map(|it| &it.description),
                "input_schema": { "type": "object", "properties": { "path": path } },
            })
        }
    };
    found["kind"] = json!(skill.deployed.installed.kind);
    Some(found)
}

fn parse<T: DeserializeOwned>(arguments: Value) -> Result<T, Failure> {
    serde_json::from_value(arguments).map_err(|fault| Failure::new(code::INVALID_PARAMS, fault.to_string()))
}

fn failure(error: Error) -> Failure {
    let code = match error.kind {
        ErrorKind::NotFound => code::FILE_NOT_FOUND,
        ErrorKind::Invalid => code::INVALID_PARAMS,
        _ => code::INTERNAL,
    };
    Failure::from_error(code, &error)
}
