//! The last few texts that a thread has parsed. Logs repeat the same keys and ranges on line after line.

use std::cell::RefCell;
use std::collections::VecDeque;

use crate::Result;

const REMEMBERED: usize = 16;
const LONGEST_TEXT: usize = 128;

pub struct Memo<T>(RefCell<VecDeque<(Box<str>, T)>>);

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<T: Clone> Memo<T> {
    pub fn get_or_parse(&self, text: &str, parse: fn(&str) -> Result<T>) -> Result<T> {
        if let Some((_, known)) = self.0.borrow().iter().find(|(known, _)| **known == *text) {
            return Ok(known.clone());
        }
        let (parsed, mut known) = (parse(text)?, self.0.borrow_mut());
        if text.len() <= LONGEST_TEXT {
            known.truncate(REMEMBERED - 1);
            known.push_front((text.into(), parsed.clone()));
        }
        Ok(parsed)
    }
}
