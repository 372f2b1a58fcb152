//! Messages that are sent at set times.

use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    id::{AgentId, KeyId, RunId, ScheduleId, SessionId},
    text::clip,
    time::Time,
    user::User,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Schedule {
    pub id: ScheduleId,
    /// It fires with this key's authority.
    pub key: KeyId,
    pub agent_id: Option<AgentId>,
    /// Without one, each firing makes a session.
    pub session_id: Option<SessionId>,
    pub user: Option<User>,
    pub content: String,
    pub cron: String,
    pub timezone: String,
    /// `None` while it is paused.
    pub next_run_at: Option<Time>,
    pub created_at: Time,
    pub updated_at: Time,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Run {
    pub id: RunId,
    /// Null if a request fired it.
    #[schema(required)]
    pub scheduled_for: Option<Time>,
    #[schema(required)]
    pub session_id: Option<SessionId>,
    /// Why no message was sent.
    #[schema(required)]
    pub error: Option<RunError>,
    pub created_at: Time,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RunError {
    #[serde(rename = "type")]
    pub kind: String,
    pub message: String,
}

/// The first time after `now`, or a field and what is wrong with it.
pub fn next_time(cron: &str, timezone: &str, now: Time) -> Result<Time, (&'static str, String)> {
    let zone = TimeZone::get(timezone)
        .ok()
        .filter(|zone| !zone.is_unknown());
    let zone = zone.ok_or_else(|| {
        (
            "timezone",
            "must be an IANA zone, such as Europe/Paris or UTC".to_owned(),
        )
    })?;
    let parser = CronParser::builder()
        .seconds(Seconds::Disallowed)
        .year(Year::Disallowed)
        .sloppy_ranges(true)
        .fixed_time_rule(FixedTimeRule::NoWildcard)
        .build();
    let pattern = parser.parse(cron).map_err(|error| {
        let why = clip(&error.to_string(), 300);
        (
            "cron",
            format!("must be five fields, such as `30 2 * * *` ({why})"),
        )
    })?;
    let now = Time(now.seconds() * 1_000_000)
        .timestamp()
        .to_zoned_datetime(zone);
    let next = pattern.find_next_occurrence(&now, false);
    let next = next.map_err(|_| ("cron", "names no time that will come".to_owned()))?;
    Ok(Time(next.timestamp().as_microsecond()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn times(cron: &str, from: &str) -> Vec<String> {
        let from = serde_json::from_value(from.into()).unwrap();
        let next = |now: &Time| next_time(cron, "America/New_York", *now).ok();
        let times = std::iter::successors(next(&from), next);
        times
            .take(3)
            .map(|time| time.to_string()[5..16].to_owned())
            .collect()
    }

    #[test]
    fn a_time_that_does_not_exist_fires_after_the_gap() {
        for cron in ["30 2 * * *", "30 2,2 * * *"] {
            assert_eq!(
                times(cron, "2027-03-13T00:00:00.5Z"),
                ["03-13T07:30", "03-14T07:00", "03-15T06:30"]
            );
        }
    }

    #[test]
    fn in_an_hour_that_repeats_a_fixed_time_fires_once_and_an_interval_goes_on() {
        assert_eq!(
            times("30 1 * * *", "2027-11-06T00:00:00Z"),
            ["11-06T05:30", "11-07T05:30", "11-08T06:30"]
        );
        assert_eq!(
            times("30 * * * *", "2027-11-07T05:00:00Z"),
            ["11-07T05:30", "11-07T06:30", "11-07T07:30"]
        );
    }

    #[test]
    fn what_never_fires_or_is_not_five_fields_is_refused() {
        for cron in ["0 0 30 2 *", "* * * * * *", "* * * *", "", "61 * * * *"] {
            assert_eq!(
                next_time(cron, "UTC", Time(0)).unwrap_err().0,
                "cron",
                "{cron}"
            );
        }
    }
}
