//! The small parsers: cursors, ids, credentials, file names and the configuration.
#![no_main]

use myelin_domain::{config::Config, id::SessionId, log::Cursor, tenant::Bearer, text};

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
    let name = text::fit_file_name(&text::file_name(input), " (2)");
    assert!(name.len() <= 255 && !name.contains(['/', '\0']));
    assert!(text::preview(input).chars().count() <= 201);
});
