//! The manual is true: its commands run, its files are accepted, and its links lead somewhere.

mod mentions;
mod page;
mod pages;
mod reader;
mod shown;
