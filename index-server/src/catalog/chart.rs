//! Calls and success by version, as bars. Widths are percentages, so the text keeps its size on a phone.

use maud::{Markup, html};
use skillpkg_format::{Version, text};
use skillpkg_quality::health::Counts;

const ROW_HEIGHT: usize = 46;

pub fn section(rows: &[(&Version, Counts)]) -> Markup {
    let most = rows.iter().map(|(_, counts)| counts.calls).max().unwrap_or_default().max(1);
    let width = |calls: u64| format!("{:.2}%", calls.min(most) as f64 * 100.0 / most as f64);
    html! {
        section.card {
            h2 { "Calls and success by version" }
            @if rows.is_empty() {
                p.quiet { "No calls are reported. A project sends its totals with " code { "skillpkg report" } "." }
            } @else {
                svg.chart width="100%" height=(rows.len() * ROW_HEIGHT) {
                    @for (row, (version, counts)) in rows.iter().enumerate() {
                        g transform={ "translate(0 " (row * ROW_HEIGHT) ")" } {
                            text y="15" { (version) }
                            text.quiet x="100%" y="15" text-anchor="end" { (caption(counts)) }
                            @for (class, calls) in bars(counts) {
                                rect class=(class) y="23" height="12" rx="3" width=(width(calls)) {}
                            }
                        }
                    }
                }
                p.legend.quiet {
                    span.succeeded { "succeeded" } span.failed { "failed" } span.other { "rejected or refused" }
                }
            }
        }
    }
}

/// Each is drawn over the one before.
fn bars(counts: &Counts) -> [(&'static str, u64); 3] {
    [("other", counts.calls), ("failed", counts.judged_calls()), ("succeeded", counts.successes)]
}

fn caption(counts: &Counts) -> String {
    let calls = text::count(counts.calls as usize, "call");
    // Rounded down, so that 100% means no failure.
    let success = counts.success_rate().map(|rate| format!(" · {}% success", (rate * 1000.0).floor() / 10.0));
    calls + &success.unwrap_or_default()
}
