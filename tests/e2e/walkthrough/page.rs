//! A Markdown page, as the things in it that can be checked.

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use crate::support::{read, repository};

/// Generated from `--help`, so its examples stand alone: they are parsed and not run.
pub const REFERENCE: &str = "docs/cli.md";

#[derive(Default)]
pub struct Page {
    /// From the repository's root.
    pub path: String,
    pub blocks: Vec<Block>,
    pub inline_code: Vec<String>,
    pub links: Vec<String>,
    pub headings: Vec<String>,
}

pub struct Block {
    pub language: String,
    pub text: String,
    /// The path in a paragraph such as "`word_count/skill.py`:" just before it.
    pub file: Option<String>,
}

pub struct ShownCommand {
    /// With any comment after it.
    pub line: String,
    /// What a `console` block shows under it.
    pub output: Vec<String>,
}

/// The Markdown files in a folder of the repository.
pub fn pages_in(folder: &str) -> Vec<Page> {
    let names = fs_err::read_dir(repository().join(folder)).unwrap().map(|entry| entry.unwrap().file_name());
    let paths = names.map(|name| format!("{folder}{}", name.display()));
    paths.filter(|path| path.ends_with(".md")).map(|path| Page::read(&path)).collect()
}

/// The pages that a user follows.
pub fn manual() -> Vec<Page> {
    pages_in("docs/").into_iter().chain([Page::read("README.md")]).collect()
}

impl Page {
    pub fn read(path: &str) -> Self {
        let (source, mut page) = (read(&repository().join(path)), Self { path: path.into(), ..Self::default() });
        let (mut text, mut language, mut file) = (String::new(), String::new(), None);
        for (event, range) in Parser::new_ext(&source, Options::ENABLE_TABLES).into_offset_iter() {
            match event {
                Event::Start(Tag::Paragraph) => {
                    let caption = source[range].trim().strip_prefix('`').and_then(|rest| rest.strip_suffix("`:"));
                    file = caption.filter(|path| !path.contains([' ', '`'])).map(str::to_owned);
                }
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(name))) => {
                    (language, text) = (name.to_string(), String::new())
                }
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.to_string())
                }
                Event::Text(part) => text.push_str(&part),
                Event::Code(code) => {
                    text.push_str(&code);
                    page.inline_code.push(code.to_string());
                }
                Event::End(TagEnd::Heading(_)) => page.headings.push(text.clone()),
                Event::End(TagEnd::CodeBlock) => {
                    page.blocks.push(Block {
                        language: std::mem::take(&mut language),
                        text: text.clone(),
                        file: file.take(),
                    });
                }
                _ => {}
            }
        }
        page
    }

    pub fn commands(&self) -> Vec<ShownCommand> {
        self.blocks.iter().filter(|_| self.path != REFERENCE).flat_map(Block::commands).collect()
    }

    pub fn blocks_in(&self, language: &str) -> impl Iterator<Item = &Block> {
        self.blocks.iter().filter(move |block| block.language == language)
    }
}

impl Block {
    fn commands(&self) -> Vec<ShownCommand> {
        let (text, mut commands) = (self.text.replace("\\\n", ""), Vec::<ShownCommand>::new());
        let is_shell = match self.language.as_str() {
            "sh" | "bash" | "shell" => true,
            "text" | "" => {
                text.lines().any(|line| line.starts_with("skillpkg ") || line.starts_with("skillpkg-server "))
            }
            _ => false,
        };
        for line in text.lines().map(str::trim).filter(|line| !line.is_empty()) {
            match (line.strip_prefix("$ "), commands.last_mut()) {
                (Some(line), _) => commands.push(ShownCommand { line: line.into(), output: Vec::new() }),
                _ if is_shell && line.starts_with('#') => {}
                _ if is_shell => commands.push(ShownCommand { line: line.into(), output: Vec::new() }),
                (None, Some(command)) => command.output.push(line.into()),
                (None, None) => {}
            }
        }
        commands
    }
}
