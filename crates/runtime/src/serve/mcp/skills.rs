//! Skills with a `SKILL.md`: entries of the skills extension, and resources and prompts for clients without it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rmcp::model::{
    GetPromptResult, Prompt, PromptMessage, Resource, ResourceContents, Role, Skill, SkillResource, SkillResources,
};
use skillpkg_format::{Result, error};

use crate::serve::documents::{Documents, File, SKILL_MD};
use crate::serve::offer::Offer;

const MARKDOWN: &str = "text/markdown";

/// Fails for a skill that breaks the Agent Skills rules for front matter, since the extension forbids serving it.
pub fn entry(documents: &Documents) -> Result<Skill> {
    let unfit = |fault: &dyn std::fmt::Display| {
        error!(NotFound, "`{}` is served only as a resource and a prompt: {fault}", documents.name())
    };
    let resource =
        |file: File| Ok(SkillResource::new(documents.uri(&file.path), file.digest()?.to_string(), file.size));
    let files = documents.files()?.into_iter().map(resource).collect::<Result<_>>()?;
    let front_matter = serde_json::from_value(documents.manifest().front_matter.clone().into());
    let skill =
        Skill::new(documents.uri(SKILL_MD), front_matter.map_err(|it| unfit(&it))?, SkillResources::Files(files));
    skill.validate().map_err(|it| unfit(&it))?;
    Ok(skill)
}

pub fn entry_at(offer: &Offer, uri: &str) -> Result<Skill> {
    let skill = entry(&offer.locate(uri)?.0)?;
    if skill.uri == uri { Ok(skill) } else { Err(error!(NotFound, "no skill is served at `{uri}`")) }
}

pub fn resource(documents: Documents) -> Resource {
    Resource::new(documents.uri(SKILL_MD), documents.name())
        .with_description(&documents.manifest().description)
        .with_mime_type(MARKDOWN)
}

/// Byte for byte, so that it fits its digest.
pub fn contents(offer: &Offer, uri: &str) -> Result<ResourceContents> {
    let (documents, path) = offer.locate(uri)?;
    Ok(match String::from_utf8(documents.read(&path)?) {
        Ok(text) => ResourceContents::text(text, uri).with_mime_type(if path.ends_with(".md") {
            MARKDOWN
        } else {
            "text/plain"
        }),
        Err(binary) => {
            ResourceContents::blob(STANDARD.encode(binary.as_bytes()), uri).with_mime_type("application/octet-stream")
        }
    })
}

pub fn prompt(documents: Documents) -> Prompt {
    Prompt::new(documents.name(), Some(&documents.manifest().description), None)
}

pub fn filled_prompt(offer: &Offer, name: &str) -> Result<GetPromptResult> {
    let documents = offer.documents_of(name)?;
    let text =
        format!("{}\n\nThe files of this skill are resources under {}", documents.instructions()?, documents.uri(""));
    let prompt = GetPromptResult::new(vec![PromptMessage::new_text(Role::User, text)]);
    Ok(prompt.with_description(&documents.manifest().description))
}
