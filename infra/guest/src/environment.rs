//! The variables and system files that commands find.

use std::{collections::BTreeMap, fs, io, path::Path};

use myelin_protocol::{SYSTEM_FILES, Trust};

const CERTIFICATES: &str = "/tmp/.myelin/certificates.pem";

/// Packages are installed under `HOME`, since the system's folders are read-only.
const ALWAYS: [(&str, &str); 8] = [
    (
        "PATH",
        "/tmp/.local/bin:/tmp/.cargo/bin:/usr/local/bin:/usr/bin:/bin",
    ),
    ("HOME", "/tmp"),
    ("USER", "agent"),
    ("EMAIL", "agent@localhost"),
    ("LANG", "C.UTF-8"),
    ("TERM", "dumb"),
    ("PIP_BREAK_SYSTEM_PACKAGES", "1"),
    ("NPM_CONFIG_PREFIX", "/tmp/.local"),
];
const PROXY: [&str; 4] = ["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"];
const ITSELF: &str = "localhost,127.0.0.1,::1,0.0.0.0,sandbox";
const WITH_PROXY: [(&str, &str); 11] = [
    ("no_proxy", ITSELF),
    ("NO_PROXY", ITSELF),
    ("NODE_USE_ENV_PROXY", "1"),
    ("SSL_CERT_FILE", CERTIFICATES),
    ("AWS_CA_BUNDLE", CERTIFICATES),
    ("CARGO_HTTP_CAINFO", CERTIFICATES),
    ("CURL_CA_BUNDLE", CERTIFICATES),
    ("GIT_SSL_CAINFO", CERTIFICATES),
    ("NODE_EXTRA_CA_CERTS", CERTIFICATES),
    ("PIP_CERT", CERTIFICATES),
    ("REQUESTS_CA_BUNDLE", CERTIFICATES),
];

#[derive(Default)]
pub(crate) struct Environment {
    /// The session's, which win over the rest.
    pub own: BTreeMap<String, String>,
    pub proxy_port: Option<u16>,
    pub trust: Option<Trust>,
    pub is_set_up: bool,
    pub setup_digest: String,
}

impl Environment {
    pub fn variables(&self) -> Vec<(String, String)> {
        let owned = |(name, value): (&str, &str)| (name.to_owned(), value.to_owned());
        let mut variables = ALWAYS.map(owned).to_vec();
        if let Some(port) = self.proxy_port {
            let url = format!("http://127.0.0.1:{port}");
            variables.extend(PROXY.map(|name| owned((name, &url))));
            variables.extend(WITH_PROXY.map(owned));
        }
        variables.extend(self.own.clone());
        variables
    }

    /// Call before each command, since the one before may have emptied `/tmp`.
    pub fn write_certificates(&self) -> io::Result<()> {
        let Some(Trust { pem, .. }) = &self.trust else {
            return Ok(());
        };
        let path = Path::new(CERTIFICATES);
        if fs::read(path).is_ok_and(|found| found == pem.as_bytes()) {
            return Ok(());
        }
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(path, pem)
    }
}

pub(crate) fn write_system_files() -> io::Result<()> {
    SYSTEM_FILES
        .iter()
        .try_for_each(|(name, content)| fs::write(Path::new("/run").join(name), content))
}
