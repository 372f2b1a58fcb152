//! A frame is four bytes of length, one that says its section, and records under zstd. Each stands
//! alone, so memory holds one at a time.

use std::io::{self, Read, Write};

use bytes::{Bytes, BytesMut};
use futures::{Stream, StreamExt};
use serde::{Deserialize, Serialize};
use tokio_util::{
    codec::{FramedRead, LengthDelimitedCodec},
    io::StreamReader,
};

use crate::node::{Blob, Change, Piece, hash};

/// A frame is closed once its records pass this.
const USUAL_BYTES: usize = 1 << 20;
/// Holds the entry of the largest file, with a hole after every page.
const MOST_BYTES: usize = 32 << 20;
const LEVEL: i32 = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Section {
    Content,
    Index,
    /// Not stored: what the sender has to say once the layer is complete.
    Trailer,
}

pub struct Frame {
    pub section: Section,
    /// With the section's byte.
    body: BytesMut,
}

pub(crate) fn codec() -> LengthDelimitedCodec {
    LengthDelimitedCodec::builder()
        .max_frame_length(MOST_BYTES)
        .new_codec()
}

pub fn frames(
    chunks: impl Stream<Item = io::Result<Bytes>>,
) -> impl Stream<Item = io::Result<Frame>> {
    FramedRead::new(StreamReader::new(chunks), codec()).map(|body| Frame::new(body?))
}

pub(crate) fn damaged(why: impl ToString) -> io::Error {
    let message = format!("a layer is damaged: {}", why.to_string());
    io::Error::new(io::ErrorKind::InvalidData, message)
}

/// The records that an inflated frame holds.
pub(crate) fn records<'a, T: Deserialize<'a>>(mut bytes: &'a [u8]) -> io::Result<Vec<T>> {
    let mut records = Vec::new();
    while !bytes.is_empty() {
        let (record, rest) = postcard::take_from_bytes(bytes).map_err(damaged)?;
        records.push(record);
        bytes = rest;
    }
    Ok(records)
}

impl Frame {
    pub(crate) fn new(body: BytesMut) -> io::Result<Self> {
        let section = match body.first() {
            Some(0) => Section::Content,
            Some(1) => Section::Index,
            Some(2) => Section::Trailer,
            _ => return Err(damaged("a frame is of no known kind")),
        };
        Ok(Self { section, body })
    }

    pub fn inflate(&self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let mut inflated = zstd::Decoder::with_buffer(&self.body[1..])?.take(MOST_BYTES as u64);
        inflated.read_to_end(&mut bytes).map_err(damaged)?;
        match inflated.limit() {
            0 => Err(damaged("a frame is too large")),
            _ => Ok(bytes),
        }
    }

    pub fn changes(&self) -> io::Result<Vec<Change>> {
        records(&self.inflate()?)
    }

    /// Gives how many bytes that was.
    pub fn write_to(&self, sink: &mut impl Write) -> io::Result<u64> {
        sink.write_all(&(self.body.len() as u32).to_be_bytes())?;
        sink.write_all(&self.body)?;
        Ok(4 + self.body.len() as u64)
    }
}

/// Writes the frames of one section.
pub struct Encoder<W> {
    section: Section,
    sink: W,
    records: Vec<u8>,
    written: u64,
}

impl<W: Write> Encoder<W> {
    pub fn new(section: Section, sink: W) -> Self {
        Self {
            section,
            sink,
            records: Vec::new(),
            written: 0,
        }
    }

    /// Describes `bytes` as a piece of a file, and writes them if `is_new` says so of their hash.
    pub fn piece(
        &mut self,
        offset: u64,
        bytes: &[u8],
        is_new: impl FnOnce([u8; 16]) -> bool,
    ) -> io::Result<Piece> {
        let hash = hash(bytes);
        if is_new(hash) {
            let bytes = serde_bytes::Bytes::new(bytes);
            self.push(&Blob { hash, bytes })?;
        }
        Ok(Piece {
            offset,
            length: bytes.len() as u32,
            hash,
        })
    }

    pub fn push(&mut self, record: &impl Serialize) -> io::Result<()> {
        postcard::to_io(record, &mut self.records).map_err(io::Error::other)?;
        if self.records.len() >= USUAL_BYTES {
            self.close_frame()?;
        }
        Ok(())
    }

    /// One frame of bytes that are not records.
    pub fn trailer(sink: W, bytes: Vec<u8>) -> io::Result<()> {
        let mut encoder = Self::new(Section::Trailer, sink);
        encoder.records = bytes;
        encoder.finish().map(drop)
    }

    fn close_frame(&mut self) -> io::Result<()> {
        let mut compressor = zstd::bulk::Compressor::new(LEVEL)?;
        compressor.include_checksum(true)?;
        let mut body = BytesMut::from(&[self.section as u8][..]);
        body.extend_from_slice(&compressor.compress(&self.records)?);
        self.records.clear();
        self.written += Frame::new(body)?.write_to(&mut self.sink)?;
        Ok(())
    }

    /// Gives how many bytes the section has.
    pub fn finish(mut self) -> io::Result<u64> {
        if !self.records.is_empty() {
            self.close_frame()?;
        }
        Ok(self.written)
    }
}
