//! How good skills are and how they are found: search and health.
