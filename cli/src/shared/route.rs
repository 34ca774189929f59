//! Showing a route.

use skillpkg_format::lock::RouteState;
use skillpkg_format::period;
use skillpkg_runtime::routing::RouteStatus;

use crate::ui::{BOLD, DIM, GREEN, RED, Text, YELLOW};

/// A route on one line, with its share as a bar.
pub fn headline(route: &RouteStatus) -> Text {
    const WIDTH: usize = 20;
    let filled = (route.percent / 100.0 * WIDTH as f64) as usize;
    let (style, state) = match (route.state, route.seconds_left) {
        _ if route.halted => (RED, "halted".into()),
        _ if route.held.is_some() => (YELLOW, "held back".into()),
        (RouteState::Finished, _) => (DIM, "finished".into()),
        (RouteState::Aborted, _) => (DIM, "aborted".into()),
        _ if route.paused => (YELLOW, "paused".into()),
        _ if route.percent >= 100.0 => (GREEN, "ready to finish".into()),
        (_, Some(left)) => (DIM, format!("{} left", period::describe(left))),
        (_, None) => (DIM, "steady".into()),
    };
    Text::new()
        .styled(BOLD, format!("{} → {}  ", route.from, route.to))
        .styled(GREEN, "█".repeat(filled))
        .styled(DIM, "░".repeat(WIDTH - filled))
        .plain(format!(" {}%  ", (route.percent * 10.0).floor() / 10.0))
        .styled(style, state)
}
