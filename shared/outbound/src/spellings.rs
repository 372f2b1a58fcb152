//! The forms in which a server may quote a header that it was sent.

use base64::{Engine, engine::general_purpose::STANDARD};
use myelin_domain::text::quote;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// A shorter value, such as `true` or `v2`, would match ordinary text, and keeps no secret.
const SHORTEST: usize = 6;
/// Some services take their token in place of a user's name.
const SHORTEST_USER: usize = 20;
const IN_URL: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');

/// A server often quotes the token without its scheme, one cookie's value alone, or a password.
fn secrets(name: &str, value: &str) -> Vec<String> {
    let mut secrets = vec![value.to_owned()];
    if name.eq_ignore_ascii_case("cookie") {
        let pairs = value.split(';').filter_map(|pair| pair.split_once('='));
        secrets.extend(pairs.map(|(_, value)| value.trim().to_owned()));
    } else if let Some((scheme, token)) = value.split_once(' ') {
        secrets.push(token.trim().to_owned());
        if scheme.eq_ignore_ascii_case("basic")
            && let Ok(pair) = STANDARD.decode(token.trim())
            && let Some((user, password)) = String::from_utf8_lossy(&pair).split_once(':')
        {
            secrets.push(password.to_owned());
            secrets.extend((user.len() >= SHORTEST_USER).then(|| user.to_owned()));
        }
    }
    secrets.retain(|secret| secret.len() >= SHORTEST);
    secrets
}

/// Each secret in a header's value: as it is, in JSON, and in a URL.
pub fn spellings(name: &str, value: &str) -> Vec<String> {
    let mut spellings = Vec::new();
    for secret in secrets(name, value.trim()) {
        let quoted = quote(&secret);
        let in_json = &quoted[1..quoted.len() - 1];
        let in_url = utf8_percent_encode(&secret, IN_URL).to_string();
        spellings.extend([
            secret,
            in_json.to_owned(),
            in_json.replace('/', "\\/"),
            in_url,
        ]);
    }
    spellings.sort();
    spellings.dedup();
    spellings
}
