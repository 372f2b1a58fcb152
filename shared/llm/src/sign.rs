//! Signing a request to Bedrock with the process's role.

use std::time::SystemTime;

use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings};
use reqwest::header::HeaderMap;

pub(crate) async fn bedrock_headers(
    credentials: Option<&SharedCredentialsProvider>,
    url: &reqwest::Url,
    region: &str,
    body: &[u8],
) -> Result<HeaderMap, Box<dyn std::error::Error + Send + Sync>> {
    let provider = credentials.ok_or("Bedrock needs AWS credentials, or a key in api_key_env")?;
    let identity = provider.provide_credentials().await?.into();
    let is_mantle = url
        .host_str()
        .is_some_and(|host| host.starts_with("bedrock-mantle."));
    let params = aws_sigv4::sign::v4::SigningParams::builder()
        .identity(&identity)
        .region(region)
        .name(if is_mantle {
            "bedrock-mantle"
        } else {
            "bedrock"
        })
        .time(SystemTime::now())
        .settings(SigningSettings::default())
        .build()?;
    let request = SignableRequest::new(
        "POST",
        url.as_str(),
        std::iter::empty(),
        SignableBody::Bytes(body),
    )?;
    let (instructions, _) = aws_sigv4::http_request::sign(request, &params.into())?.into_parts();
    instructions
        .headers()
        .map(|(name, value)| Ok((name.parse()?, value.parse()?)))
        .collect()
}
