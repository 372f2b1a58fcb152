//! Cutting and cleaning text without splitting a character.

pub use myelin_protocol::{clip, fit_file_name};

/// A message's start on one line, as it stands in for a title.
pub fn preview(message: &str) -> String {
    let line: String = message
        .trim()
        .chars()
        .take(201)
        .map(|c| if c == '\n' { ' ' } else { c })
        .collect();
    match line.char_indices().nth(200) {
        Some((end, _)) => format!("{}…", line[..end].trim_end()),
        None => line,
    }
}

/// The last part of a path that somebody supplied, made safe as one file's name.
pub fn file_name(supplied: &str) -> String {
    let last = supplied
        .rsplit(['/', '\\'])
        .find(|part| !part.is_empty())
        .unwrap_or_default();
    let name: String = last
        .trim()
        .chars()
        .map(|c| if c.is_control() { '_' } else { c })
        .collect();
    if matches!(name.as_str(), "" | "." | "..") {
        "file".to_owned()
    } else {
        name
    }
}

/// Whether a character may stand in a tool's name or a call's id with every provider.
pub fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

/// Whether `text` matches `[A-Za-z0-9_-]{1,64}`.
pub fn is_plain_name(text: &str) -> bool {
    (1..=64).contains(&text.len()) && text.chars().all(is_name_char)
}

/// An error and its causes on one line.
pub fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let chain: Vec<_> = std::iter::successors(Some(error), |error| error.source())
        .map(ToString::to_string)
        .collect();
    chain.join(": ")
}

/// What is left of an MCP tool's name that providers would refuse, with room for a hash after it.
pub fn tool_name_stem(name: &str) -> String {
    name.chars()
        .map(|c| if is_name_char(c) { c } else { '_' })
        .take(55)
        .collect()
}

/// Such a URL is never sent through a proxy, whatever the environment says.
pub fn is_loopback(url: &url::Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost"
        || host
            .parse()
            .is_ok_and(|address: std::net::IpAddr| address.is_loopback())
}

/// Whether the host is, by its address or the form of its name, on this machine or a private network.
pub fn is_private(url: &url::Url) -> bool {
    const SUFFIXES: [&str; 7] = [
        ".localhost",
        ".local",
        ".internal",
        ".lan",
        ".svc",
        ".home.arpa",
        ".localstack.cloud",
    ];
    match url.host() {
        Some(url::Host::Domain(name)) => {
            !name.contains('.') || SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
        }
        Some(url::Host::Ipv4(address)) => {
            let is_shared = matches!(address.octets(), [100, 64..128, ..]);
            address.is_loopback() || address.is_private() || address.is_unspecified() || is_shared
        }
        Some(url::Host::Ipv6(address)) => address.is_loopback() || address.is_unique_local(),
        None => false,
    }
}

/// Somebody else's words, as they stand inside Myelin's own: in double quotes, on one line.
pub fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
