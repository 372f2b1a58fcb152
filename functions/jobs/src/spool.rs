//! An answer of any length. It is gathered in a temporary file and then streamed, so that it takes
//! little memory and is either whole or an error.

use std::io::{self, BufWriter, Cursor, Read, Seek, Write};

use axum::{
    body::Body,
    http::header,
    response::{IntoResponse, Response},
};
use myelin_domain::limits::MIB;
use myelin_http::sse;
use serde::Serialize;
use tempfile::SpooledTempFile;

use crate::envelope::Mode;

const CHUNK_BYTES: usize = 256 * 1024;

/// A JSON array that is being written.
pub(crate) struct List {
    file: BufWriter<SpooledTempFile>,
    len: usize,
}

impl List {
    pub fn new() -> Self {
        Self {
            file: BufWriter::new(SpooledTempFile::new(MIB)),
            len: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn push(&mut self, item: &impl Serialize) -> io::Result<()> {
        if self.len > 0 {
            self.file.write_all(b",")?;
        }
        self.len += 1;
        self.file.write_all(sse::one_line(item).as_bytes())
    }
}

/// JSON, as pieces of text and lists.
pub(crate) struct Spool(Box<dyn Read + Send>);

impl Spool {
    pub fn new() -> Self {
        Self(Box::new(io::empty()))
    }

    pub fn text(self, text: impl Into<String>) -> Self {
        self.then(Cursor::new(text.into()))
    }

    pub fn list(self, list: List) -> io::Result<Self> {
        let mut file = list.file.into_inner()?;
        file.rewind()?;
        Ok(self.text("[").then(file).text("]"))
    }

    fn then(self, more: impl Read + Send + 'static) -> Self {
        Self(Box::new(self.0.chain(more)))
    }

    /// The reply of a job that has succeeded with this answer.
    pub fn respond(self, mode: Mode) -> Response {
        let (start, end) = match mode {
            Mode::Plain => ("{", "}"),
            Mode::Streamed => ("event: result\ndata: {\"kind\":\"result\",", "}\n\n"),
        };
        let mut whole = Self::new()
            .text(format!(r#"{start}"answer":"#))
            .then(self.0)
            .text(format!(r#","success":true,"metadata":{{}}{end}"#));
        let chunks = std::iter::from_fn(move || {
            let mut chunk = Vec::new();
            let read = whole
                .0
                .by_ref()
                .take(CHUNK_BYTES as u64)
                .read_to_end(&mut chunk);
            read.map(|size| (size > 0).then_some(chunk)).transpose()
        });
        let headers = [
            (header::CONTENT_TYPE, mode.content_type()),
            (header::CACHE_CONTROL, "no-store"),
        ];
        (headers, Body::from_stream(futures::stream::iter(chunks))).into_response()
    }
}
