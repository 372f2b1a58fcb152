//! The hosts that a sandbox may reach.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use url::Host;

/// What a rule with no port allows.
const WEB_PORTS: [u16; 2] = [80, 443];
const NAME_BYTES: usize = 253;

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a host, such as example.com, *.example.com, example.com:8443 or *")]
pub struct BadHost(String);

fn split_port(text: &str) -> Option<(&str, Option<u16>)> {
    match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
        Some((host, port)) => Some((host, Some(port.parse().ok().filter(|port| *port > 0)?))),
        None => Some((text, None)),
    }
}

/// Gives a name its one spelling: lower case, ASCII, and no final dot.
fn parse_host(text: &str) -> Option<Host> {
    let is_label = |label: &str| !label.is_empty() && label.chars().all(crate::text::is_name_char);
    match Host::parse(text.strip_suffix('.').unwrap_or(text)).ok()? {
        Host::Domain(name) if name.len() > NAME_BYTES || !name.split('.').all(is_label) => None,
        host => Some(host),
    }
}

/// One port of one host.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Target {
    pub host: Host,
    pub port: u16,
}

impl Target {
    /// From `host` or `host:port`.
    pub fn parse(text: &str, usual_port: u16) -> Option<Self> {
        let (host, port) = split_port(text)?;
        Some(Self {
            host: parse_host(host)?,
            port: port.unwrap_or(usual_port),
        })
    }

    pub fn of(url: &url::Url) -> Option<Self> {
        Self::parse(url.host_str()?, url.port_or_known_default()?)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.port {
            443 => write!(f, "{}", self.host),
            port => write!(f, "{}:{port}", self.host),
        }
    }
}

impl TryFrom<String> for Target {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(text.trim(), 443).ok_or_else(|| {
            format!("{text:?} is not one host, such as example.com or example.com:8443")
        })
    }
}

impl From<Target> for String {
    fn from(target: Target) -> Self {
        target.to_string()
    }
}

#[derive(Clone, Debug, PartialEq)]
enum Pattern {
    Any,
    /// Every name that ends in a dot and this one.
    Below(String),
    Exact(Host),
}

impl Pattern {
    fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Any, _) => true,
            (Self::Below(own), Self::Below(name) | Self::Exact(Host::Domain(name)))
                if own != name =>
            {
                name.strip_suffix(own)
                    .is_some_and(|rest| rest.ends_with('.'))
            }
            _ => self == other,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct HostRule {
    pattern: Pattern,
    port: Option<u16>,
}

impl HostRule {
    fn ports(&self) -> &[u16] {
        self.port.as_ref().map_or(&WEB_PORTS, std::slice::from_ref)
    }

    /// Whether `rules` allow all that this one does.
    pub fn is_within(&self, rules: &[Self]) -> bool {
        self.ports().iter().all(|port| {
            let covers =
                |rule: &Self| rule.ports().contains(port) && rule.pattern.covers(&self.pattern);
            rules.iter().any(covers)
        })
    }
}

impl Target {
    pub fn is_within(&self, rules: &[HostRule]) -> bool {
        let rule = HostRule {
            pattern: Pattern::Exact(self.host.clone()),
            port: Some(self.port),
        };
        rule.is_within(rules)
    }
}

impl FromStr for HostRule {
    type Err = BadHost;

    fn from_str(text: &str) -> Result<Self, BadHost> {
        let rule = || {
            let (host, port) = split_port(text.trim())?;
            let pattern = match host.strip_prefix("*.").map(parse_host) {
                _ if host == "*" => Pattern::Any,
                Some(Some(Host::Domain(name))) => Pattern::Below(name),
                Some(_) => return None,
                None => Pattern::Exact(parse_host(host)?),
            };
            Some(Self { pattern, port })
        };
        rule().ok_or_else(|| BadHost(crate::text::clip(text, 300)))
    }
}

impl fmt::Display for HostRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.pattern {
            Pattern::Any => write!(f, "*")?,
            Pattern::Below(name) => write!(f, "*.{name}")?,
            Pattern::Exact(host) => write!(f, "{host}")?,
        }
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

impl TryFrom<String> for HostRule {
    type Error = BadHost;

    fn try_from(text: String) -> Result<Self, BadHost> {
        text.parse()
    }
}

impl From<HostRule> for String {
    fn from(rule: HostRule) -> Self {
        rule.to_string()
    }
}

/// For people and models to read.
pub fn in_words(rules: &[HostRule]) -> String {
    let rules: Vec<_> = rules.iter().map(HostRule::to_string).collect();
    rules.join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rules(text: &str) -> Vec<HostRule> {
        text.split(' ').map(|rule| rule.parse().unwrap()).collect()
    }

    #[test]
    fn a_rule_has_one_spelling() {
        let spelt = rules("Example.COM. *.Bücher.example:8443 * [::1] [0::1]:22 0x7f.1");
        let expected = "example.com, *.xn--bcher-kva.example:8443, *, [::1], [::1]:22, 127.0.0.1";
        assert_eq!(in_words(&spelt), expected);
        for bad in [
            "",
            "https://a.com",
            "a.com/b",
            "a.*.com",
            "*a.com",
            "*.1.2.3.4",
            "a..com",
            ".a.com",
            "a:0",
            "a:x",
            "u@a.com",
            "::1",
        ] {
            assert!(bad.parse::<HostRule>().is_err(), "{bad}");
        }
    }

    #[test]
    fn a_rule_is_within_those_that_allow_all_that_it_does() {
        let cases = [
            ("a.com", "a.com", true),
            ("a.com:443", "a.com", true),
            ("a.com", "a.com:443", false),
            ("a.com", "a.com:443 *:80", true),
            ("a.com:22", "a.com *", false),
            ("x.y.a.com", "*.a.com", true),
            ("*.y.a.com", "*.a.com", true),
            ("*.a.com", "*.a.com", true),
            ("a.com", "*.a.com", false),
            ("evila.com", "*.a.com", false),
            ("a.com.evil.com", "a.com *.a.com", false),
            ("*.a.com", "a.com", false),
            ("*", "*.com", false),
        ];
        for (rule, allowed, expected) in cases {
            assert_eq!(
                rules(rule)[0].is_within(&rules(allowed)),
                expected,
                "{rule} in {allowed}"
            );
        }
    }
}
