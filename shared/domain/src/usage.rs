//! Tokens, and what they cost.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

const NANOS_A_DOLLAR: f64 = 1e9;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    /// Includes those that were read from a cache, and those that were written to one.
    pub input_tokens: u64,
    pub cached_input_tokens: u64,
    #[serde(default)]
    #[schema(required)]
    pub cache_write_input_tokens: u64,
    pub output_tokens: u64,
    /// Of the calls to models that have a `price`. Null if none has.
    #[serde(default)]
    #[schema(value_type = Option<f64>, required)]
    pub cost_usd: Option<Cost>,
}

impl Usage {
    pub fn total(&self) -> u64 {
        self.input_tokens + self.output_tokens
    }

    pub fn uncached_input_tokens(&self) -> u64 {
        self.input_tokens
            .saturating_sub(self.cached_input_tokens + self.cache_write_input_tokens)
    }

    pub fn at(self, price: Option<Price>) -> Self {
        Self {
            cost_usd: price.map(|price| price.of(self)),
            ..self
        }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens += other.input_tokens;
        self.cached_input_tokens += other.cached_input_tokens;
        self.cache_write_input_tokens += other.cache_write_input_tokens;
        self.output_tokens += other.output_tokens;
        if let Some(cost) = other.cost_usd {
            self.cost_usd.get_or_insert_default().nanos += cost.nanos;
        }
    }
}

/// In whole billionths of a dollar, so that sums are exact in any order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "f64", into = "f64")]
pub struct Cost {
    pub nanos: u64,
}

impl From<f64> for Cost {
    fn from(dollars: f64) -> Self {
        Self {
            nanos: (dollars * NANOS_A_DOLLAR).round() as u64,
        }
    }
}

impl From<Cost> for f64 {
    fn from(cost: Cost) -> Self {
        cost.nanos as f64 / NANOS_A_DOLLAR
    }
}

/// Dollars for a million tokens. Those that are left out are the same as `input`.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    input: f64,
    cached_input: Option<f64>,
    cache_write: Option<f64>,
    output: f64,
}

impl Price {
    fn rates(self) -> [f64; 4] {
        let or_input = |rate: Option<f64>| rate.unwrap_or(self.input);
        [
            self.input,
            or_input(self.cached_input),
            or_input(self.cache_write),
            self.output,
        ]
    }

    pub fn is_plausible(self) -> bool {
        self.rates()
            .iter()
            .all(|rate| (0.0..=10_000.0).contains(rate))
    }

    fn of(self, usage: Usage) -> Cost {
        let tokens = [
            usage.uncached_input_tokens(),
            usage.cached_input_tokens,
            usage.cache_write_input_tokens,
            usage.output_tokens,
        ];
        let dollars = tokens
            .into_iter()
            .zip(self.rates())
            .map(|(tokens, rate)| tokens as f64 * rate / 1e6);
        Cost::from(dollars.sum::<f64>())
    }
}
