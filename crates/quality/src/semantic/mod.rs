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

/// The cosine of two vectors from [`Model::embed`], whose length is one or zero.
pub fn cosine(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// The best documents, first to last, given each one's cosine with the query and all the hits of a search by words.
///
/// A cosine of exactly zero means that the model could not read the query or the document, so words stand in for it.
pub fn blend(cosines: &[f32], word_hits: &[Hit], limit: usize) -> Vec<Hit> {
    let top_cosine = cosines.iter().copied().fold(0.0, f32::max);
    let top_words = word_hits.iter().map(|hit| hit.score).fold(f32::MIN_POSITIVE, f32::max);
    let mut words = vec![0.0; cosines.len()];
    for hit in word_hits {
        words[hit.index] = hit.score / top_words;
    }
    let hits = cosines.iter().zip(words).enumerate().map(|(index, (&cosine, words))| {
        let meaning = if cosine == 0.0 { top_cosine * words } else { cosine.max(0.0) };
        Hit { index, score: (1.0 - WORD_SHARE) * meaning + WORD_SHARE * words }
    });
    let mut hits: Vec<_> = hits.filter(|hit| hit.score > 0.0).collect();
    hits.sort_by(|a, b| b.score.total_cmp(&a.score));
    hits.truncate(limit);
    hits
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order(cosines: &[f32], words: &[(usize, f32)], limit: usize) -> Vec<usize> {
        let hits: Vec<_> = words.iter().map(|&(index, score)| Hit { index, score }).collect();
        blend(cosines, &hits, limit).iter().map(|hit| hit.index).collect()
    }

    #[test]
    fn meaning_leads_and_words_settle_close_calls() {
        assert_eq!(order(&[0.2, 0.6, 0.58, -0.1], &[(0, 40.0), (2, 20.0)], 9), [2, 1, 0]);
        assert_eq!(order(&[0.2, 0.6, 0.58], &[], 1), [1]);
    }

    #[test]
    fn words_stand_in_for_what_the_model_cannot_read() {
        assert_eq!(order(&[0.0, 0.0, 0.0], &[(2, 3.0), (0, 1.0)], 9), [2, 0]);
        assert_eq!(order(&[0.3, 0.0, 0.0], &[(1, 3.0)], 9), [1, 0]);
    }
}
