//! Reading, writing and editing a file.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};
use futures::TryStreamExt;
use myelin_domain::{
    content::MediaKind,
    limits::MIB,
    text::causes,
    tools::{EditFile, ReadFile, WriteFile},
};
use myelin_sandbox::{Error, Result, chunks_of, protocol::OUTPUT_BYTES};

use super::bench::Workbench;
use crate::{
    media,
    output::{Enclosure, Output},
    rations::{BULKY_BYTES, Bulk},
};

impl Workbench<'_> {
    pub(super) async fn read_file(
        &self,
        ReadFile {
            path,
            offset,
            limit,
        }: ReadFile,
    ) -> Result<Output> {
        let no_writes = self.rations.files.read().await;
        let (bytes, bulk) = self.read(&path).await?;
        drop(no_writes);
        Ok(match MediaKind::of(&bytes) {
            Some(kind) => self.show_media(bytes, kind, bulk).await,
            None => match text_of(&bytes) {
                Some(text) => {
                    show_lines(&text, offset.unwrap_or(1).max(1), limit, self.result_bytes)
                }
                None => Output::error(format!(
                    "{path} is not UTF-8 text. Inspect or convert it with bash."
                )),
            },
        })
    }

    pub(super) async fn write_file(
        &self,
        WriteFile { path, content }: WriteFile,
    ) -> Result<Output> {
        let _alone = self.rations.files.write().await;
        let written = format!("Wrote {} bytes to {path}.", content.len());
        self.sandbox
            .write(&path, chunks_of(content))
            .await
            .map_err(about(&path))?;
        Ok(Output::text(written))
    }

    pub(super) async fn edit_file(&self, arguments: EditFile) -> Result<Output> {
        let EditFile {
            path,
            old_text: mut old,
            new_text: mut new,
            replace_all,
        } = arguments;
        let _alone = self.rations.files.write().await;
        let (bytes, _bulk) = self.read(&path).await?;
        let Ok(text) = String::from_utf8(bytes) else {
            return Ok(Output::error(format!(
                "{path} is not UTF-8 text. Change it with bash."
            )));
        };
        // Models write LF whatever the file has.
        let is_mostly_crlf = 2 * text.matches("\r\n").count() > text.matches('\n').count();
        let old_as_crlf = with_crlf(&old);
        if text.contains(&old_as_crlf) && (is_mostly_crlf || !text.contains(&old)) {
            old = old_as_crlf;
            new = with_crlf(&new);
        }
        let count = if old.is_empty() {
            0
        } else {
            text.matches(&old).count()
        };
        Ok(match count {
            0 => Output::error(format!(
                "old_text was not found in {path}. Nothing was changed."
            )),
            2.. if replace_all != Some(true) => Output::error(format!(
                "old_text occurs {count} times in {path}. Nothing was changed: give more of its surroundings, or set replace_all."
            )),
            _ if count * new.len() > OUTPUT_BYTES => {
                Output::error("The result would be too large. Change it with bash.")
            }
            _ => {
                let edited = chunks_of(text.replace(&old, &new));
                self.sandbox
                    .write(&path, edited)
                    .await
                    .map_err(about(&path))?;
                Output::text(format!("Made {count} replacement(s) in {path}."))
            }
        })
    }

    /// A large file waits its turn, and comes with the ration that it took.
    async fn read(&self, path: &str) -> Result<(Vec<u8>, Option<Bulk>)> {
        let mut chunks = self.sandbox.read(path).await.map_err(about(path))?;
        let mut bytes = Vec::new();
        let mut bulk = None;
        while let Some(chunk) = chunks
            .try_next()
            .await
            .map_err(|error| Error::Lost(causes(&error)))?
        {
            bytes.extend_from_slice(&chunk);
            if bytes.len() > OUTPUT_BYTES + MIB {
                let limit = OUTPUT_BYTES / MIB;
                return Err(Error::Refused(format!(
                    "{path} is larger than {limit} MiB. Work on it with bash."
                )));
            }
            if bytes.len() > BULKY_BYTES && bulk.is_none() {
                bulk = Some(self.rations.bulk().await);
            }
        }
        Ok((bytes, bulk))
    }

    async fn show_media(&self, bytes: Vec<u8>, kind: MediaKind, mut bulk: Option<Bulk>) -> Output {
        let what = match kind {
            MediaKind::Image => "an image",
            MediaKind::Pdf => "a PDF",
        };
        if !self.model.takes(kind) {
            return Output::error(format!(
                "This is {what}, and you cannot see {}s. Inspect it with bash.",
                kind.noun()
            ));
        }
        if bulk.is_none() {
            bulk = Some(self.rations.bulk().await);
        }
        let size = bytes.len();
        match media::prepare(bytes).await {
            Ok(prepared) => Output {
                enclosures: vec![Enclosure::Ready(prepared)],
                bulk,
                ..Output::text(format!("This is {what} of {size} bytes."))
            },
            Err(why) => Output::error(format!(
                "This is {what}. It is not shown, since {why}. Work on it with bash."
            )),
        }
    }
}

fn with_crlf(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\n', "\r\n")
}

/// UTF-8, or what a byte-order mark says it is.
fn text_of(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let (encoding, mark_bytes) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
    let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark_bytes..]);
    text.filter(|text| !text.contains('\0'))
}

fn about(path: &str) -> impl Fn(Error) -> Error {
    move |error| {
        if let Error::Refused(why) = error {
            Error::Refused(format!("{path}: {why}"))
        } else {
            error
        }
    }
}

/// As many whole lines as fit, and where to go on from.
fn show_lines(text: &str, offset: usize, limit: Option<usize>, result_bytes: usize) -> Output {
    let total = text.lines().count();
    let room = result_bytes.saturating_sub(120);
    let mut shown = String::new();
    for (number, line) in (1..)
        .zip(text.split_inclusive('\n'))
        .skip(offset - 1)
        .take(limit.unwrap_or(usize::MAX))
    {
        if shown.is_empty() && line.len() > room {
            let start = &line[..line.floor_char_boundary(room)];
            return Output::text(format!(
                "{start}\n[Line {number} of {total} has {} bytes. Read the rest with bash.]",
                line.len()
            ));
        }
        if shown.len() + line.len() > room {
            return Output::text(format!(
                "{shown}[The file has {total} lines. Go on with offset {number}.]"
            ));
        }
        shown.push_str(line);
    }
    Output::text(if shown.is_empty() {
        format!("(nothing: the file has {total} lines)")
    } else {
        shown
    })
}
