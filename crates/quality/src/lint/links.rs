//! Links that an agent would follow in vain: those of `SKILL.md`, and of the Markdown that it leads to.

use std::collections::HashSet;

use percent_encoding::percent_decode_str;
use pulldown_cmark::{Event, LinkType, Options, Parser, Tag};
use skillpkg_format::Name;
use skillpkg_format::skill::Skill;

use super::{Finding, Rule, Sheet};

/// Finding a link's line reads the whole text, so a flood is cut short.
const MOST_PER_FILE: usize = 20;

pub(super) fn check(skill: &Skill, skill_md: &Sheet, found: &mut Vec<Finding>) {
    let mut seen: HashSet<_> = skill.manifest.skill_md.iter().cloned().collect();
    let mut pending = follow(skill, skill_md, "", &mut seen, found);
    while let Some(path) = pending.pop() {
        if let Some(sheet) = skill.files.iter().find(|file| file.path == path).and_then(|file| Sheet::of(skill, file)) {
            let folder = path.rsplit_once('/').map_or("", |(folder, _)| folder);
            pending.extend(follow(skill, &sheet, folder, &mut seen, found));
        }
    }
}

/// Checks the targets not yet `seen` of a file in `folder`, and returns those that are packed Markdown.
fn follow(
    skill: &Skill,
    sheet: &Sheet,
    folder: &str,
    seen: &mut HashSet<String>,
    found: &mut Vec<Finding>,
) -> Vec<String> {
    let (mut markdown, limit) = (Vec::new(), found.len() + MOST_PER_FILE);
    if !sheet.text.contains("](") && !sheet.text.contains("]:") {
        return markdown;
    }
    let is_packed = |path: &str| {
        let holds = |file: &str| file.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
        path.is_empty() || skill.files.iter().any(|file| holds(&file.path))
    };
    let options = Options::ENABLE_TABLES | Options::ENABLE_FOOTNOTES | Options::ENABLE_YAML_STYLE_METADATA_BLOCKS;
    for (event, span) in Parser::new_ext(&sheet.text, options).into_offset_iter() {
        let Event::Start(Tag::Link { link_type, dest_url, .. } | Tag::Image { link_type, dest_url, .. }) = event else {
            continue;
        };
        let Some(written) = file_of(&dest_url).filter(|_| link_type != LinkType::Email) else { continue };
        // Agents are told to read paths from the skill's root, so that spelling holds in any file.
        let readings = [join(folder, &written), join("", &written)];
        let target = readings.iter().find(|path| is_packed(path)).unwrap_or(&readings[0]);
        if !seen.insert(target.clone()) {
            continue;
        } else if is_packed(target) {
            markdown.extend(target.to_lowercase().ends_with(".md").then(|| target.clone()));
            continue;
        }
        let sibling = target.strip_prefix("../").and_then(|rest| rest.split('/').next()?.parse::<Name>().ok());
        let other_case = skill.files.iter().find(|file| file.path.eq_ignore_ascii_case(target));
        let fix = match (sibling, other_case) {
            (Some(name), _) if name == skill.name || skill.manifest.dependencies.contains_key(&name) => continue,
            (Some(name), _) if skill.folder.join("..").join(name.as_str()).join("SKILL.md").is_file() => {
                format!(
                    "list `{name}` under `dependencies` in a `skill.json`, so that it is installed beside this skill"
                )
            }
            _ if target.starts_with("..") => "move the file into the skill's folder, or link to it by a URL".into(),
            (_, Some(file)) => format!("the file is spelt `{}`", file.path),
            _ if skill.folder.join(target).exists() => "take it out of `.gitignore` or `.skillignore`".into(),
            _ => "add the file, or correct the link".into(),
        };
        if found.len() < limit {
            found.push(sheet.finding(
                Rule::BrokenLink,
                span,
                format!("`{written}` is not packed with this skill"),
                fix,
            ));
        }
    }
    markdown
}

/// The relative path that a link names, unless it is a URL or stands for one, as `URL` and `{path}` do.
fn file_of(destination: &str) -> Option<String> {
    let path = percent_decode_str(destination.split(['#', '?']).next()?).decode_utf8_lossy();
    let is_placeholder =
        !path.contains(['.', '/']) || path.contains(['{', '<', '[', '$', '*', '…']) || path.contains("...");
    (!is_placeholder && !path.contains(':') && !path.starts_with(['/', '~']) && !path.starts_with("www."))
        .then(|| path.into())
}

fn join(folder: &str, path: &str) -> String {
    let mut parts = Vec::new();
    for part in folder.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => drop(parts.pop()),
            part => parts.push(part),
        }
    }
    parts.join("/")
}
