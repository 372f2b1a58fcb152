//! The certificate authority that one sandbox trusts, under which the worker answers for the hosts
//! that have a credential.

use std::sync::Arc;

use myelin_domain::hosts::Target;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::{ServerConfig, crypto::aws_lc_rs, pki_types::PrivatePkcs8KeyDer};
use url::Host;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

pub struct Authority {
    key: KeyPair,
}

fn own_params() -> CertificateParams {
    let mut params = CertificateParams::default();
    params
        .distinguished_name
        .push(DnType::CommonName, "Myelin sandbox");
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    params
}

/// Those of this process, as PEM. A sandbox's image need then have none of its own.
pub fn trusted_roots() -> String {
    let blocks: Vec<_> = myelin_outbound::ROOTS
        .iter()
        .map(|root| pem::Pem::new("CERTIFICATE", root.as_ref()))
        .collect();
    pem::encode_many_config(
        &blocks,
        pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF),
    )
}

impl Authority {
    pub fn generate() -> Result<Self> {
        Ok(Self {
            key: KeyPair::generate()?,
        })
    }

    pub fn from_secret(secret: &str) -> Option<Self> {
        Some(Self {
            key: KeyPair::from_pem(secret).ok()?,
        })
    }

    pub fn secret(&self) -> String {
        self.key.serialize_pem()
    }

    pub fn certificate(&self) -> Result<String> {
        Ok(own_params().self_signed(&self.key)?.pem())
    }

    pub(crate) fn answer_for(&self, target: &Target) -> Result<Arc<ServerConfig>> {
        let name = match &target.host {
            Host::Ipv6(address) => address.to_string(),
            host => host.to_string(),
        };
        let mut params = CertificateParams::new([name])?;
        params
            .distinguished_name
            .push(DnType::CommonName, "Myelin proxy");
        // Python's strict verification asks for these.
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = true;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = KeyPair::generate()?;
        let certificate = params.signed_by(&key, &Issuer::new(own_params(), &self.key))?;
        let mut config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(
                vec![certificate.der().clone()],
                PrivatePkcs8KeyDer::from(key.serialize_der()).into(),
            )?;
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(config.into())
    }
}
