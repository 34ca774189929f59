//! Finding and comparing skills by meaning, with the sentence model all-MiniLM-L6-v2.
//!
//! The API is the same in every build. Without the cargo feature `semantic`, [`Model::open`] says how to get it.

#[cfg(not(feature = "semantic"))]
mod absent;
#[cfg(feature = "semantic")]
mod bert;
#[cfg(feature = "semantic")]
mod files;
#[cfg(feature = "semantic")]
mod model;
#[cfg(any(feature = "semantic", test))]
mod vectors;

use std::path::PathBuf;

#[cfg(not(feature = "semantic"))]
pub use absent::Model;
#[cfg(feature = "semantic")]
pub use model::Model;

use crate::search::{Document, Hit};

/// The cosine from which a model could take one skill for another.
pub const CONFUSABLE: f32 = 0.8;
pub const DEFAULT_ENDPOINT: &str = "https://huggingface.co";

/// How much of a blended score comes from words.
const WORD_SHARE: f32 = 0.1;

#[derive(Clone, Debug)]
pub struct Settings {
    /// The folder for the downloaded model and for the vectors of texts. All of it can be made again.
    pub cache: PathBuf,
    /// The URL of the Hugging Face Hub, or of a mirror.
    pub endpoint: String,
    /// Fail rather than download.
    pub offline: bool,
    /// A folder with a BERT sentence model, to use in place of the downloaded one.
    pub folder: Option<PathBuf>,
}

/// What is embedded for a skill: the words of its name, its description and its keywords.
pub fn text_of(document: &Document) -> String {
    let mut text = format!("{}: {}", document.name.replace(['-', '_'], " "), document.description.trim());
    for keyword in &document.keywords {
        text.push(' ');
        text.push_str(keyword);
    }
    text
}

/// The cosine of two vectors from [`Model::embed`], which have length one.
pub fn cosine(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// The best documents, first to last, given each one's cosine with the query and all the hits of a search by words.
pub fn blend(cosines: &[f32], word_hits: &[Hit], limit: usize) -> Vec<Hit> {
    let mut scores: Vec<_> = cosines.iter().map(|cosine| (1.0 - WORD_SHARE) * cosine.max(0.0)).collect();
    let top = word_hits.iter().map(|hit| hit.score).fold(f32::MIN_POSITIVE, f32::max);
    for hit in word_hits {
        scores[hit.index] += WORD_SHARE * hit.score / top;
    }
    let hits = scores.into_iter().enumerate().map(|(index, score)| Hit { index, score });
    let mut hits: Vec<_> = hits.filter(|hit| hit.score > 0.0).collect();
    hits.sort_by(|a, b| b.score.total_cmp(&a.score));
    hits.truncate(limit);
    hits
}
