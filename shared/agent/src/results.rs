//! From a tool's output to the result that is stored. What the model cannot be given goes into the
//! workspace, where it can work on it.

use myelin_domain::{
    content::{Call, MediaKind, Part, ToolResult},
    log::Body,
    logged::Logged,
    resource::FileRef,
    text::{clip, quote},
    turn::WarningCode,
};
use myelin_sandbox::{chunks_of, protocol::WORKSPACE};
use tokio::sync::MutexGuard;

use crate::{
    Agent, Halt,
    desk::{Desk, Level},
    media::{self, Prepared},
    output::{Enclosure, Output, whole_output_is_in},
    tokens,
};

const RESULT_BYTES: usize = 30_000;
const ENCLOSURES: usize = 20;

/// Where a part of a result goes that the model is not given.
pub(crate) fn overflow_path(name: &str) -> String {
    format!("{WORKSPACE}/.tool-output/{name}")
}

impl<'a> Agent<'a> {
    pub(crate) fn result_bytes(&self) -> usize {
        RESULT_BYTES.min(tokens::room(self.model) / 4 * tokens::BYTES_PER_TOKEN)
    }

    /// Keeps the head and tail of a long output, and saves the whole where the agent can read it.
    async fn shorten(
        &self,
        desk: &mut Desk<'_>,
        call: &Call,
        whole: String,
    ) -> Result<String, Halt> {
        if whole.len() <= self.result_bytes() {
            return Ok(whole);
        }
        let clipped = clip(&whole, self.result_bytes());
        let saved = self
            .save(desk, &format!("{}.txt", call.id), whole.into())
            .await?;
        Ok(clipped
            + &saved
                .map(|path| whole_output_is_in(&path))
                .unwrap_or_default())
    }

    /// Stages the result, and leaves the caller at the desk.
    pub(crate) async fn record(
        &self,
        level: Level<'_>,
        call: &Call,
        mut output: Output,
    ) -> Result<MutexGuard<'_, Desk<'a>>, Halt> {
        if output.bulk.is_none() && !output.enclosures.is_empty() {
            output.bulk = Some(self.rations.bulk().await);
        }
        let mut guard = self.desk.take().await;
        let desk = &mut *guard;
        let text = match output.is_final {
            true => output.text,
            false => self.shorten(desk, call, output.text).await?,
        };
        let mut result = ToolResult {
            duration_ms: output.duration.map(|duration| duration.as_millis() as u64),
            ..ToolResult::new(&call.id, output.outcome, text)
        };
        let surplus = output.enclosures.len().saturating_sub(ENCLOSURES);
        for (number, enclosure) in (1..=ENCLOSURES).zip(output.enclosures) {
            result.content.push(match enclosure {
                Enclosure::Ready(prepared) => keep(desk, prepared).await?,
                Enclosure::Upload(file) => self.show_upload(desk, level, &file).await?,
                Enclosure::Raw(bytes, extension) => {
                    self.show_or_save(desk, &format!("{}-{number}.{extension}", call.id), bytes)
                        .await?
                }
            });
        }
        if surplus > 0 {
            result.content.push(Part::Text(format!(
                "[{surplus} more files are left out: a result holds {ENCLOSURES}.]"
            )));
        }
        desk.stage(level, Body::ToolResult(result));
        Ok(guard)
    }

    /// It is kept even if this model cannot see it, since a fork's may.
    async fn show_upload(
        &self,
        desk: &mut Desk<'_>,
        level: Level<'_>,
        file: &FileRef,
    ) -> Result<Part, Halt> {
        let why = match desk.host.prepare_file(file).await? {
            Ok(prepared) => {
                let is_taken =
                    MediaKind::of(&prepared.bytes).is_some_and(|kind| self.model.takes(kind));
                if !is_taken {
                    warn_not_shown(
                        desk,
                        level,
                        file,
                        "the model does not take files of its kind",
                    );
                }
                return keep(desk, prepared).await;
            }
            Err(why) => why,
        };
        warn_not_shown(desk, level, file, &why);
        Ok(Part::Text(
            "[A file was here. It is not shown to you.]".to_owned(),
        ))
    }

    async fn show_or_save(
        &self,
        desk: &mut Desk<'_>,
        name: &str,
        bytes: Vec<u8>,
    ) -> Result<Part, Halt> {
        let kind = MediaKind::of(&bytes);
        let is_for_the_model =
            kind.is_some_and(|kind| kind == MediaKind::Image || self.model.takes(kind));
        if is_for_the_model && let Ok(prepared) = media::prepare(bytes.clone()).await {
            return keep(desk, prepared).await;
        }
        let size = bytes.len();
        Ok(Part::Text(match self.save(desk, name, bytes).await? {
            Some(path) => format!("[A file of {size} bytes, saved as {path}]"),
            None => format!("[A file of {size} bytes, which you can neither see nor open.]"),
        }))
    }

    /// Gives the file's path. The call has run, so its result must be kept even if this fails.
    async fn save(
        &self,
        desk: &mut Desk<'_>,
        name: &str,
        content: Vec<u8>,
    ) -> Result<Option<String>, Halt> {
        if !self.tools.has_sandbox {
            return Ok(None);
        }
        let path = overflow_path(name);
        let written = match desk.host.sandbox().await {
            Ok(sandbox) => {
                self.interrupt
                    .or(sandbox.write(&path, chunks_of(content)))
                    .await
            }
            Err(halt) => Err(halt),
        };
        match written {
            Ok(written) => Ok(written
                .or_log("a part of a result was not saved")
                .map(|()| path)),
            Err(Halt::Lost) => Err(Halt::Lost),
            Err(_) => Ok(None),
        }
    }
}

async fn keep(desk: &Desk<'_>, prepared: Prepared) -> Result<Part, Halt> {
    desk.host
        .put_media(prepared.mime_type, prepared.bytes)
        .await
        .map(Part::Media)
}

fn warn_not_shown(desk: &mut Desk, level: Level, file: &FileRef, why: &str) {
    let message = format!(
        "The result's file {} is not shown to the model, since {why}.",
        quote(&file.filename)
    );
    desk.stage(level, Body::warning(WarningCode::InputNotShown, message));
}
