//! Times, in UTC with six decimals.

use std::{borrow::Cow, fmt, ops::Add, sync::Arc, time::Duration};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::openapi::{KnownFormat, ObjectBuilder, RefOr, Schema, SchemaFormat, Type};

pub use jiff::civil::Date;

/// Microseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub i64);

impl Time {
    pub fn millis(self) -> i64 {
        self.0 / 1000
    }

    pub fn seconds(self) -> i64 {
        self.0 / 1_000_000
    }

    /// How long after `earlier` this is; zero if it is not.
    pub fn since(self, earlier: Time) -> Duration {
        Duration::from_micros((self.0 - earlier.0).max(0) as u64)
    }

    pub fn date(self) -> Date {
        jiff::tz::Offset::UTC.to_datetime(self.timestamp()).date()
    }

    /// As in `Saturday, 2027-01-02 at 14:05 UTC`.
    pub fn in_words(self) -> String {
        self.timestamp()
            .strftime("%A, %Y-%m-%d at %H:%M UTC")
            .to_string()
    }

    pub fn before(self, duration: Duration) -> Time {
        Time(self.0 - duration.as_micros() as i64)
    }

    pub(crate) fn timestamp(self) -> jiff::Timestamp {
        jiff::Timestamp::from_microsecond(self.0).unwrap_or_default()
    }
}

impl Add<Duration> for Time {
    type Output = Time;
    fn add(self, duration: Duration) -> Time {
        Time(self.0 + duration.as_micros() as i64)
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.6}", self.timestamp())
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let time: jiff::Timestamp = Cow::<str>::deserialize(deserializer)?
            .parse()
            .map_err(serde::de::Error::custom)?;
        Ok(Time(time.as_microsecond()))
    }
}

impl utoipa::PartialSchema for Time {
    fn schema() -> RefOr<Schema> {
        let format = SchemaFormat::KnownFormat(KnownFormat::DateTime);
        ObjectBuilder::new()
            .schema_type(Type::String)
            .format(Some(format))
            .into()
    }
}

impl utoipa::ToSchema for Time {}

/// Where a process reads the time. The fault simulation gives each worker its own, skewed.
#[derive(Clone)]
pub struct Clock(pub Arc<dyn Fn() -> Time + Send + Sync>);

impl Clock {
    pub fn system() -> Self {
        Self(Arc::new(|| Time(jiff::Timestamp::now().as_microsecond())))
    }

    pub fn now(&self) -> Time {
        (self.0)()
    }
}
