//! How good skills are and how they are found: search and health.

pub mod health;
pub mod lint;
pub mod search;
pub mod semantic;
