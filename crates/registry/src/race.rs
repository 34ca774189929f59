//! Pausing between a writer's attempts to land, so that rivals fall out of step.

use std::thread;
use std::time::{Duration, Instant};

use skillpkg_format::key::random_bytes;

const LONGEST_PAUSE: Duration = Duration::from_secs(1);

pub(crate) struct Race {
    started: Instant,
    losses: u32,
}

impl Race {
    pub fn start() -> Self {
        Self { started: Instant::now(), losses: 0 }
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// Sleeps for a random time, whose limit grows by `per_loss` with each call.
    pub fn pause(&mut self, per_loss: Duration) {
        self.losses += 1;
        let longest = (per_loss * self.losses).min(LONGEST_PAUSE);
        thread::sleep(longest.mul_f64(f64::from(random_bytes::<1>()[0]) / 255.0));
    }
}
