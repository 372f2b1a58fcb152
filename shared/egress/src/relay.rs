//! Making one request for the sandbox or the model. This is the only place where a credential is added.

use bytes::Bytes;
use futures::{StreamExt, stream::BoxStream};
use hyper::{
    Method, Response,
    header::{self, HeaderMap, HeaderValue},
};
use myelin_domain::hosts::Target;
use url::Url;

use crate::{Network, denial::Denial, mask::Mask};

pub(crate) type Chunks = BoxStream<'static, reqwest::Result<Bytes>>;

const HOP_BY_HOP: [&str; 10] = [
    "connection",
    "expect",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

fn remove_hop_by_hop(headers: &mut HeaderMap) {
    let lists = headers
        .get_all(header::CONNECTION)
        .iter()
        .filter_map(|list| list.to_str().ok());
    let named: Vec<_> = lists
        .flat_map(|list| list.split(','))
        .map(|name| name.trim().to_owned())
        .collect();
    for name in named.iter().map(String::as_str).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
}

pub(crate) fn is_compressed(headers: &HeaderMap) -> bool {
    let has_other = |name, plain: &str| {
        let mut values = headers.get_all(name).iter();
        values.any(|value| !value.as_bytes().eq_ignore_ascii_case(plain.as_bytes()))
    };
    has_other(header::CONTENT_ENCODING, "identity")
        || has_other(header::TRANSFER_ENCODING, "chunked")
}

/// A name cannot be masked, so a header that has a secret there is left out.
fn masked(headers: &HeaderMap, mask: &Mask) -> HeaderMap {
    let is_clean = |name: &[u8]| mask.apply(name) == name;
    let kept = headers.iter().filter(|(name, _)| is_clean(name.as_ref()));
    kept.filter_map(|(name, value)| {
        Some((
            name.clone(),
            HeaderValue::from_bytes(&mask.apply(value.as_bytes())).ok()?,
        ))
    })
    .collect()
}

impl Network {
    /// A redirect comes back like any other reply.
    pub(crate) async fn relay(
        &self,
        method: Method,
        mut url: Url,
        mut headers: HeaderMap,
        body: Option<reqwest::Body>,
    ) -> Result<Response<Chunks>, Denial> {
        let no_web_address = || Denial::forbidden("that is not an http or https URL with a host");
        let target = Target::of(&url).filter(|_| matches!(url.scheme(), "http" | "https"));
        let target = target.ok_or_else(no_web_address)?;
        self.admit(&target)?;
        url.set_host(Some(&target.host.to_string()))
            .map_err(|_| no_web_address())?;

        remove_hop_by_hop(&mut headers);
        headers.remove(header::HOST);
        let secrets = self
            .secrets
            .get(&target)
            .filter(|_| url.scheme() == "https");
        if let Some(secrets) = secrets {
            headers.extend(secrets.headers.clone());
            headers.insert(
                header::ACCEPT_ENCODING,
                HeaderValue::from_static("identity"),
            );
        }
        let mut request = reqwest::Request::new(method, url);
        *request.headers_mut() = headers;
        *request.body_mut() = body;
        let permit = self.relays.clone().acquire_owned().await;
        let reply = self.client()?.execute(request).await;
        let reply = reply.map_err(|error| Denial::of_dialling(&target, &error.without_url()))?;

        let status = reply.status();
        let mut headers = reply.headers().clone();
        let mut chunks = reply
            .bytes_stream()
            .inspect(move |_| {
                let _held = &permit;
            })
            .boxed();
        if let Some(secrets) = secrets {
            if is_compressed(&headers) {
                let message =
                    format!("{target} compressed its reply, which could hide its credential");
                return Err(Denial::bad_gateway(message));
            }
            headers = masked(&headers, &secrets.mask);
            chunks = secrets.mask.clone().stream(chunks).boxed();
        }
        remove_hop_by_hop(&mut headers);
        let mut response = Response::new(chunks);
        *response.status_mut() = status;
        *response.headers_mut() = headers;
        Ok(response)
    }
}
