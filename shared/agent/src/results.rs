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

use crate::{
    Agent, Halt,
    agent::Level,
    media::{self, Prepared},
    output::{Enclosure, Output},
    tokens,
};

const RESULT_BYTES: usize = 30_000;
const ENCLOSURES: usize = 20;

impl Agent<'_> {
    pub(crate) fn result_bytes(&self) -> usize {
        RESULT_BYTES.min(tokens::room(self.model) / 4 * tokens::BYTES_PER_TOKEN)
    }

    /// Keeps the head and tail of a long output, and saves the whole where the agent can read it.
    pub(crate) async fn shorten(
        &mut self,
        call: &Call,
        mut output: Output,
    ) -> Result<Output, Halt> {
        if output.text.len() <= self.result_bytes() {
            return Ok(output);
        }
        let clipped = clip(&output.text, self.result_bytes());
        let whole = std::mem::replace(&mut output.text, clipped);
        if let Some(path) = self.save(&format!("{}.txt", call.id), whole.into()).await? {
            output.text += &format!("\n[The whole output is in {path}]");
        }
        Ok(output)
    }

    pub(crate) async fn record(
        &mut self,
        level: Level<'_>,
        call: &Call,
        output: Output,
    ) -> Result<(), Halt> {
        let mut result = ToolResult::new(&call.id, output.outcome, output.text);
        let surplus = output.enclosures.len().saturating_sub(ENCLOSURES);
        for (number, enclosure) in (1..=ENCLOSURES).zip(output.enclosures) {
            result.content.push(match enclosure {
                Enclosure::Ready(prepared) => self.keep(prepared).await?,
                Enclosure::Upload(file) => self.show_upload(level, &file).await?,
                Enclosure::Raw(bytes, extension) => {
                    self.show_or_save(&format!("{}-{number}.{extension}", call.id), bytes)
                        .await?
                }
            });
        }
        if surplus > 0 {
            result.content.push(Part::Text(format!(
                "[{surplus} more files are left out: a result holds {ENCLOSURES}.]"
            )));
        }
        self.stage(level, Body::ToolResult(result));
        Ok(())
    }

    async fn keep(&self, prepared: Prepared) -> Result<Part, Halt> {
        self.host
            .put_media(prepared.mime_type, prepared.bytes)
            .await
            .map(Part::Media)
    }

    /// It is kept even if this model cannot see it, since a fork's may.
    async fn show_upload(&mut self, level: Level<'_>, file: &FileRef) -> Result<Part, Halt> {
        let why = match self.host.prepare_file(file).await? {
            Ok(prepared) => {
                let is_taken =
                    MediaKind::of(&prepared.bytes).is_some_and(|kind| self.model.takes(kind));
                if !is_taken {
                    self.warn_not_shown(level, file, "the model does not take files of its kind");
                }
                return self.keep(prepared).await;
            }
            Err(why) => why,
        };
        self.warn_not_shown(level, file, &why);
        Ok(Part::Text(
            "[A file was here. It is not shown to you.]".to_owned(),
        ))
    }

    fn warn_not_shown(&mut self, level: Level, file: &FileRef, why: &str) {
        let message = format!(
            "The result's file {} is not shown to the model, since {why}.",
            quote(&file.filename)
        );
        self.stage(level, Body::warning(WarningCode::InputNotShown, message));
    }

    async fn show_or_save(&mut self, name: &str, bytes: Vec<u8>) -> Result<Part, Halt> {
        let kind = MediaKind::of(&bytes);
        let is_for_the_model =
            kind.is_some_and(|kind| kind == MediaKind::Image || self.model.takes(kind));
        if is_for_the_model && let Ok(prepared) = media::prepare(bytes.clone()).await {
            return self.keep(prepared).await;
        }
        let size = bytes.len();
        Ok(Part::Text(match self.save(name, bytes).await? {
            Some(path) => format!("[A file of {size} bytes, saved as {path}]"),
            None => format!("[A file of {size} bytes, which you can neither see nor open.]"),
        }))
    }

    /// Gives the file's path. The call has run, so its result must be kept even if this fails.
    async fn save(&mut self, name: &str, content: Vec<u8>) -> Result<Option<String>, Halt> {
        if !self.tools.has_sandbox {
            return Ok(None);
        }
        let path = format!("{WORKSPACE}/.tool-output/{name}");
        let written = match self.host.sandbox().await {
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
