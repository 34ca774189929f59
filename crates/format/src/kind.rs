//! The three kinds of skill.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// Text and files that an agent reads.
    Instructions,
    /// Code that an agent calls.
    Function,
    /// Code or schemas that other skills import.
    Library,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Instructions => "instructions",
            Self::Function => "function",
            Self::Library => "library",
        })
    }
}
