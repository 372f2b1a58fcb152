//! One TLS configuration for the whole process. Reading the system's certificates takes tens of
//! milliseconds on a small Lambda, so it is done once.

use std::sync::LazyLock;

use rustls::{ClientConfig, RootCertStore, crypto::aws_lc_rs, pki_types::CertificateDer};

pub static ROOTS: LazyLock<Vec<CertificateDer<'static>>> =
    LazyLock::new(|| rustls_native_certs::load_native_certs().certs);

static CONFIG: LazyLock<ClientConfig> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(ROOTS.iter().cloned());
    ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .expect("the provider supports its own default versions")
        .with_root_certificates(roots)
        .with_no_client_auth()
});

#[derive(Clone, Copy, PartialEq)]
pub enum Tls {
    /// For plain HTTP, which has no use for certificates.
    Unused,
    Any,
    /// For a connection that is upgraded or relayed.
    Http1,
}

impl Tls {
    pub fn for_url(url: &url::Url) -> Self {
        if url.scheme() == "http" {
            Self::Unused
        } else {
            Self::Any
        }
    }

    /// Call while a function starts, when it has a whole CPU.
    pub fn prepare() {
        LazyLock::force(&CONFIG);
    }

    /// It has no guard, so it is for the operator's URLs. `Guard::client` is for tenants'.
    pub fn client(self) -> reqwest::ClientBuilder {
        let builder = reqwest::Client::builder();
        let (builder, protocols): (_, &[&str]) = match self {
            Self::Unused => return builder.tls_certs_only([]),
            Self::Any => (builder, &["h2", "http/1.1"]),
            Self::Http1 => (builder.http1_only(), &["http/1.1"]),
        };
        let mut config = CONFIG.clone();
        config.alpn_protocols = protocols
            .iter()
            .map(|name| name.as_bytes().to_vec())
            .collect();
        builder.tls_backend_preconfigured(config)
    }
}
