//! Ids, sessions, turns, events, limits and configuration. Nothing here does I/O.

pub mod agent;
pub mod config;
pub mod content;
pub mod environment;
pub mod event;
pub mod fold;
pub mod fragments;
pub mod hosts;
pub mod id;
pub mod import;
pub mod json;
pub mod limits;
pub mod log;
pub mod logged;
pub mod model;
pub mod narration;
pub mod output_schema;
pub mod overlay;
pub mod pending;
pub mod projection;
pub mod providers;
pub mod reader;
pub mod resource;
pub mod rules;
pub mod schedule;
pub mod session;
pub mod settings;
pub mod tenant;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
pub mod text;
pub mod time;
pub mod tools;
pub mod turn;
pub mod usage;
pub mod user;
pub mod workspace;

/// The SHA-256 digest of some bytes.
pub fn sha256(bytes: impl AsRef<[u8]>) -> [u8; 32] {
    let mut out = [0; 32];
    out.copy_from_slice(
        aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, bytes.as_ref()).as_ref(),
    );
    out
}

/// The same digest in hex, as stored.
pub fn sha256_hex(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(sha256(bytes))
}

/// HMAC-SHA256, in hex.
pub fn sign(secret: &str, text: &str) -> String {
    let key = aws_lc_rs::hmac::Key::new(aws_lc_rs::hmac::HMAC_SHA256, secret.as_bytes());
    hex::encode(aws_lc_rs::hmac::sign(&key, text.as_bytes()))
}

/// 32 bytes from the system's secure generator.
pub fn random_secret() -> [u8; 32] {
    let mut bytes = [0; 32];
    aws_lc_rs::rand::fill(&mut bytes).expect("the system has no source of randomness");
    bytes
}

/// Compares two secrets in time that does not depend on where they differ.
pub fn same_secret(a: &str, b: &str) -> bool {
    aws_lc_rs::constant_time::verify_slices_are_equal(&sha256(a), &sha256(b)).is_ok()
}

/// Serialises a value of ours, none of which has a map key that JSON cannot hold.
pub fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("our types always serialise")
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
