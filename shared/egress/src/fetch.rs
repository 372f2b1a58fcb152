//! Getting one page for the model.

use std::{pin::pin, time::Duration};

use encoding_rs::{Encoding, UTF_8};
use futures::{TryStreamExt, future::maybe_done};
use hyper::{
    Method, Response, StatusCode,
    header::{self, HeaderMap, HeaderValue},
};
use mime::Mime;
use myelin_domain::{content::MediaKind, limits::MIB};
use url::Url;

use crate::{
    Network,
    denial::Denial,
    markdown,
    relay::{Chunks, is_compressed},
};

pub const FETCH_TIME: Duration = Duration::from_secs(30);
const REDIRECTS: usize = 5;
const REPLY_BYTES: usize = 20 * MIB;
const URL_BYTES: usize = 8192;
/// Where a browser looks for a page's charset.
const HEAD_BYTES: usize = 1024;
const ACCEPT: &str = "text/markdown, text/html;q=0.9, */*;q=0.8";

pub struct Page {
    pub status: StatusCode,
    pub content: Content,
}

pub enum Content {
    Text(String),
    File { bytes: Vec<u8>, mime_type: String },
}

fn declared_in_page(bytes: &[u8]) -> Option<&'static Encoding> {
    let head = String::from_utf8_lossy(&bytes[..bytes.len().min(HEAD_BYTES)]).to_lowercase();
    let (_, rest) = head.split_once("<meta")?.1.split_once("charset=")?;
    let label = rest
        .split(['"', '\'', ' ', ';', '/', '>'])
        .find(|word| !word.is_empty())?;
    Some(Encoding::for_label(label.as_bytes())?.output_encoding())
}

fn is_html(kind: &Mime) -> bool {
    matches!(kind.essence_str(), "text/html" | "application/xhtml+xml")
}

fn is_text(kind: Option<&Mime>, bytes: &[u8]) -> bool {
    let is_labelled = kind.is_some_and(|kind| kind.type_() == mime::TEXT || is_html(kind));
    let looks_so = || !bytes.contains(&0) && str::from_utf8(bytes).is_ok();
    MediaKind::of(bytes).is_none() && (is_labelled || looks_so())
}

fn decode(kind: Option<&Mime>, bytes: &[u8]) -> String {
    let label = kind.and_then(|kind| kind.get_param(mime::CHARSET));
    let encoding = label.and_then(|label| Encoding::for_label(label.as_str().as_bytes()));
    let encoding = encoding.or_else(|| {
        kind.filter(|kind| is_html(kind))
            .and_then(|_| declared_in_page(bytes))
    });
    encoding.unwrap_or(UTF_8).decode(bytes).0.into_owned()
}

impl Network {
    /// `room` is awaited before much memory is taken. The error is for the model to read.
    pub async fn fetch(&self, url: &str, room: impl Future<Output = ()>) -> Result<Page, String> {
        let url = Url::parse(url.trim()).map_err(|error| format!("that is not a URL ({error})"))?;
        let mut room = pin!(maybe_done(room));
        let download = async {
            let (url, reply) = self.follow(url).await?;
            let (head, mut chunks) = reply.into_parts();
            let mut bytes = Vec::new();
            let broken = |_| Denial::bad_gateway("the reply broke off");
            while let Some(chunk) = chunks.try_next().await.map_err(broken)? {
                self.spend(chunk.len())?;
                if bytes.len() + chunk.len() > REPLY_BYTES {
                    return Err(Denial::forbidden(format!(
                        "it is larger than {} MiB",
                        REPLY_BYTES / MIB
                    )));
                }
                bytes.extend_from_slice(&chunk);
                if bytes.len() > MIB {
                    room.as_mut().await;
                }
            }
            Ok((url, head, bytes))
        };
        let downloaded = tokio::time::timeout(FETCH_TIME, download).await;
        let downloaded =
            downloaded.map_err(|_| format!("it took more than {} s", FETCH_TIME.as_secs()))?;
        let (url, head, bytes) = downloaded.map_err(|denial| denial.message)?;

        let kind = head.headers.get(header::CONTENT_TYPE);
        let kind = kind.and_then(|kind| kind.to_str().ok()?.parse::<Mime>().ok());
        let content = if !is_text(kind.as_ref(), &bytes) {
            let mime_type = kind
                .unwrap_or(mime::APPLICATION_OCTET_STREAM)
                .essence_str()
                .to_owned();
            Content::File { bytes, mime_type }
        } else if kind.as_ref().is_some_and(is_html) {
            room.await;
            let convert = move || markdown::of_html(&decode(kind.as_ref(), &bytes), url);
            let converted = tokio::task::spawn_blocking(convert).await.ok().flatten();
            Content::Text(converted.ok_or("its HTML could not be read")?)
        } else {
            Content::Text(decode(kind.as_ref(), &bytes))
        };
        Ok(Page {
            status: head.status,
            content,
        })
    }

    /// Gives the last reply, and where it came from.
    async fn follow(&self, mut url: Url) -> Result<(Url, Response<Chunks>), Denial> {
        let headers = HeaderMap::from_iter([
            (header::ACCEPT, HeaderValue::from_static(ACCEPT)),
            (
                header::ACCEPT_ENCODING,
                HeaderValue::from_static("identity"),
            ),
        ]);
        for _ in 0..=REDIRECTS {
            if url.as_str().len() > URL_BYTES {
                return Err(Denial::forbidden(format!(
                    "the URL is longer than {URL_BYTES} bytes"
                )));
            }
            let reply = self
                .relay(Method::GET, url.clone(), headers.clone(), None)
                .await?;
            self.spend(url.as_str().len())?;
            let location = reply
                .headers()
                .get(header::LOCATION)
                .filter(|_| reply.status().is_redirection());
            match location.and_then(|to| url.join(&String::from_utf8_lossy(to.as_bytes())).ok()) {
                Some(next) => url = next,
                None if is_compressed(reply.headers()) => {
                    return Err(Denial::bad_gateway(
                        "the host compressed its reply, though it was asked not to",
                    ));
                }
                None => return Ok((url, reply)),
            }
        }
        Err(Denial::forbidden(format!(
            "it redirects more than {REDIRECTS} times"
        )))
    }
}
