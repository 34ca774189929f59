//! From texts to unit vectors.

use std::fmt::Display;
use std::path::PathBuf;

use rayon::prelude::*;
use skillpkg_format::{Digest, Error, Observer, Result, error, text};
use tokenizers::{Tokenizer, TruncationParams};

use super::bert::{Bert, Config};
use super::files::{self, File};
use super::{Settings, vectors};

/// Where sentence-transformers cuts a text for this model.
const MOST_TOKENS: usize = 256;
/// More text than makes that many tokens.
const LONGEST_TEXT: usize = 8 << 10;
const BATCH_TOKENS: usize = 512;

pub struct Model {
    tokenizer: Tokenizer,
    bert: Bert,
    width: usize,
    is_english: bool,
    /// Named after the model's content, so that two models never share vectors.
    vectors: PathBuf,
}

impl Model {
    /// Downloads the model if the cache lacks it.
    pub fn open(settings: &Settings, observer: &dyn Observer) -> Result<Self> {
        let files = files::load(settings, observer)?;
        let identity = Digest::of(files.each_ref().map(|file| file.digest.0).concat());
        let [shape, words, weights] = &files;
        let config: Config =
            serde_json::from_str(&text::decode(&shape.bytes, &shape.path)?).map_err(|it| unusable(shape, it))?;
        let mut tokenizer: Tokenizer =
            text::decode(&words.bytes, &words.path)?.parse().map_err(|it| unusable(words, it))?;
        let bert = Bert::new(&config, &weights.bytes).map_err(|it| unusable(weights, it))?;
        let max_length = MOST_TOKENS.min(config.max_position_embeddings);
        let truncation = TruncationParams { max_length, ..TruncationParams::default() };
        tokenizer.with_padding(None).with_truncation(Some(truncation)).map_err(|it| unusable(words, it))?;
        let vectors = settings.cache.join("vectors").join(identity.hex());
        Ok(Self { tokenizer, bert, width: config.hidden_size, is_english: settings.folder.is_none(), vectors })
    }

    /// A vector of length one for each text. Only texts that are not in the cache go through the model.
    ///
    /// To the English model all texts in another script look alike, so these get zeros, and are close to nothing.
    pub fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>> {
        let is_read = |text: &String| !self.is_english || is_mostly_latin(text);
        let read: Vec<_> = texts.iter().filter(|text| is_read(text)).cloned().collect();
        let vectors = vectors::cached(&self.vectors, self.width, &read, |missing| {
            self.compute(missing).map_err(|fault| error!(Invalid, "the model cannot embed a text: {fault}"))
        });
        let mut vectors = vectors?.into_iter();
        let vector = |text| is_read(text).then(|| vectors.next()).flatten().unwrap_or_else(|| vec![0.0; self.width]);
        Ok(texts.iter().map(vector).collect())
    }

    fn compute(&self, texts: &[&str]) -> tokenizers::Result<Vec<Vec<f32>>> {
        let encode = |text: &&str| self.tokenizer.encode_fast(&text[..text.floor_char_boundary(LONGEST_TEXT)], true);
        let tokens = texts.par_iter().map(|text| Ok(encode(text)?.get_ids().to_vec()));
        let tokens = tokens.collect::<tokenizers::Result<Vec<_>>>()?;
        let mut order: Vec<_> = (0..texts.len()).collect();
        order.sort_by_key(|&index| tokens[index].len());
        let batches: Vec<_> = order
            .chunk_by(|&a, &b| tokens[a].len() == tokens[b].len())
            .flat_map(|alike| alike.chunks(BATCH_TOKENS.div_ceil(tokens[alike[0]].len().max(1))))
            .collect();
        let embed = |batch: &&[usize]| self.bert.embed(batch.iter().map(|&index| &tokens[index][..]).collect());
        let made = batches.par_iter().map(embed).collect::<Result<Vec<_>, _>>()?;
        let mut vectors = vec![Vec::new(); texts.len()];
        for (&index, vector) in order.iter().zip(made.into_iter().flatten()) {
            vectors[index] = vector;
        }
        Ok(vectors)
    }
}

fn unusable(file: &File, fault: impl Display) -> Error {
    error!(Invalid, "cannot load the model: {fault}").at(&file.path).hint(files::FOLDER_HINT)
}

/// The model makes a token of about each Latin word, and of each letter of another script.
fn is_mostly_latin(text: &str) -> bool {
    let is_latin = |letter: char| letter < '\u{370}' || ('\u{1e00}'..'\u{1f00}').contains(&letter);
    let others = text.chars().filter(|&letter| letter.is_alphabetic() && !is_latin(letter)).count();
    let words = text.split(|letter: char| !letter.is_alphabetic() || !is_latin(letter));
    others <= words.filter(|word| !word.is_empty()).count()
}
