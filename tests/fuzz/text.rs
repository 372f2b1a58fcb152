//! The small parsers: cursors, ids, credentials, file names, hosts, cron, look-alike tags and the configuration.
#![no_main]

use myelin_domain::{
    config::Config,
    hosts::{HostRule, Target},
    id::SessionId,
    log::Cursor,
    schedule,
    tenant::Bearer,
    text,
    time::Time,
};

// By path, since it is private to its crate.
#[path = "../../shared/agent/src/notes.rs"]
#[allow(dead_code)]
mod notes;

const NOW: Time = Time(1_800_000_000_000_000);

libfuzzer_sys::fuzz_target!(|input: &str| {
    if let Ok(cursor) = input.parse::<Cursor>() {
        assert_eq!(cursor.to_string().parse(), Ok(cursor));
    }
    if let Ok(id) = input.parse::<SessionId>() {
        assert_eq!(id.to_string(), input);
    }
    assert!(Bearer::parse(input).is_none() || input.starts_with("my"));
    if let Ok(config) = Config::parse(input) {
        assert!(config.model(config.default_model()).is_some());
    }
    if let Ok(rule) = input.parse::<HostRule>() {
        assert_eq!(rule.to_string().parse::<HostRule>().unwrap().to_string(), rule.to_string());
    }
    Target::parse(input, 443);
    if let Ok(next) = schedule::next_time(input, "Europe/Berlin", NOW) {
        assert!(next > NOW);
    }
    assert!(!notes::escape(input).to_lowercase().contains("<myelin"));
    let name = text::fit_file_name(&text::file_name(input), " (2)");
    assert!(name.len() <= 255 && !name.contains(['/', '\0']));
    assert!(text::preview(input).chars().count() <= 201);
});
