//! The `web_fetch` tool.

use myelin_domain::content::CallOutcome;
use myelin_egress::{Content, Page};

use crate::{
    Agent,
    output::{Enclosure, Output},
};

impl Agent<'_> {
    pub(crate) async fn web_fetch(&self, url: &str) -> Output {
        let Some(network) = &self.network else {
            return Output::error("This session has no network.");
        };
        let mut bulk = None;
        let room = async { bulk = Some(self.rations.bulk().await) };
        let Page { status, content } = match network.fetch(url, room).await {
            Ok(page) => page,
            Err(why) => return Output::error(format!("The page was not fetched: {why}.")),
        };
        let mut output = match content {
            Content::Text(text) if text.trim().is_empty() => Output::text("(no text)"),
            Content::Text(text) => Output::text(text),
            Content::File { bytes, mime_type } => Output {
                enclosures: vec![Enclosure::of_type(bytes, Some(&mime_type))],
                ..Output::text(format!("The reply is of type {mime_type}."))
            },
        };
        if !status.is_success() {
            output.outcome = CallOutcome::Failed;
            output
                .text
                .insert_str(0, &format!("The host answered {status}.\n\n"));
        }
        Output { bulk, ..output }
    }
}
