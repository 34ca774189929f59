//! Libraries write hints for someone in the project's folder. A user who named another project needs its option in
//! them, or the command would act on the wrong one.

use std::path::Path;

use crate::commands::PROJECT_COMMANDS;

/// The option by which this command named its project, if it did.
#[derive(Clone)]
pub struct Advice(Option<String>);

impl Advice {
    pub fn new(is_global: bool, project: Option<&Path>) -> Self {
        let quoted = project.and_then(|folder| shlex::try_quote(folder.to_str()?).ok());
        Self(is_global.then(|| "--global".into()).or(quoted.map(|folder| format!("--project {folder}"))))
    }

    pub fn aimed(&self, text: &str) -> String {
        const OPENING: &str = "`skillpkg ";
        let Some(option) = &self.0 else { return text.into() };
        let mut parts = text.split(OPENING);
        let start = parts.next().unwrap_or_default().to_owned();
        parts.fold(start, |text, rest| match rest.split([' ', '`']).next() {
            Some(command) if PROJECT_COMMANDS.contains(&command) => format!("{text}{OPENING}{option} {rest}"),
            _ => format!("{text}{OPENING}{rest}"),
        })
    }
}
