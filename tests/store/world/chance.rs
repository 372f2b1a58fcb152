//! Choices that the seed fixes.

use std::time::Duration;

pub fn chance(probability: f64) -> bool {
    fastrand::f64() < probability
}

pub fn millis(range: std::ops::Range<u64>) -> Duration {
    Duration::from_millis(fastrand::u64(range))
}
