//! The options and displays that several commands have in common.

pub mod change;
pub mod options;
pub mod review;
pub mod route;
pub mod running;
pub mod tarballs;
pub mod users;
