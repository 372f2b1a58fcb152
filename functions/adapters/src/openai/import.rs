//! Turning items that no session has into a history.

use std::collections::{HashMap, HashSet};

use myelin_domain::{
    content::{CallOutcome, ToolResult},
    import::Past,
    turn::Needs,
};
use myelin_service::{Error, Result};
use serde_json::json;

use super::{
    ids::Place,
    input::{Given, Said, read_item},
    items::Item,
    stored::items_around,
};
use crate::{content::Intake, request::Client};

const NOT_KEPT: &str = "[The client did not keep this call's output.]";
const FILES_NOT_KEPT: &str = "\n[Its files are left out.]";

/// Puts the item that each reference names in its place. Each turn is read once.
pub async fn resolve(client: &Client, items: &mut [Given]) -> Result<()> {
    let mut known = HashMap::<String, Item>::new();
    let mut read = Vec::<Place>::new();
    for given in items {
        let Said::Reference(id) = &given.said else {
            continue;
        };
        let missing = || Error::missing("item", id);
        let place = given.place.ok_or_else(missing)?;
        if !known.contains_key(id) && !read.contains(&place) {
            let key = client.session(place.session).map_err(|_| missing())?;
            let state = match client.service.state(key).await {
                Err(Error::SessionNotFound) => return Err(missing()),
                Ok(state) if state.expires_at.is_some() => return Err(missing()),
                state => state?,
            };
            let items = items_around(client, key, &state, place.seq).await?;
            known.extend(items.into_iter().map(|item| (item.id.clone(), item)));
            read.push(place);
        }
        // One that its turn lacks is the text of a model call that was tried again.
        given.said = match known.get(id) {
            Some(item) => read_item("input", json!(item))?.said,
            None => Said::Reasoning,
        };
    }
    Ok(())
}

pub async fn history(intake: &mut Intake<'_>, items: &mut [Given]) -> Result<Vec<Past>> {
    // An approved call comes again as an item of its own, with what came of it.
    let approved = |given: &Given| match &given.said {
        Said::Approval {
            request_id,
            approve: true,
            ..
        } => Some(request_id.clone()),
        _ => None,
    };
    let mut settled: HashSet<_> = items.iter().filter_map(approved).collect();
    let mut history = Vec::new();
    for given in items {
        match &mut given.said {
            Said::User(content) => history.push(Past::Message(intake.prompt(content).await?)),
            Said::Assistant(text) => history.push(Past::Text(text.clone())),
            Said::FunctionCall(call) => history.push(Past::Call(call.clone(), Needs::Result)),
            Said::Output { call_id, content } => {
                let text = content.text()
                    + if content.files.is_empty() {
                        ""
                    } else {
                        FILES_NOT_KEPT
                    };
                history.push(Past::Result(ToolResult::new(
                    call_id,
                    CallOutcome::Succeeded,
                    text,
                )));
            }
            Said::OurCall {
                call,
                output,
                has_failed,
            } => {
                let outcome = if *has_failed {
                    CallOutcome::Failed
                } else {
                    CallOutcome::Succeeded
                };
                let result =
                    ToolResult::new(&call.id, outcome, output.as_deref().unwrap_or(NOT_KEPT));
                history.extend([
                    Past::Call(call.clone(), Needs::Result),
                    Past::Result(result),
                ]);
            }
            Said::ApprovalRequest(call) => {
                history.extend(
                    settled
                        .insert(call.id.clone())
                        .then(|| Past::Call(call.clone(), Needs::Approval)),
                );
            }
            Said::Approval {
                request_id,
                approve: false,
                reason,
            } => {
                let text = format!(
                    "The user denied this call. {}",
                    reason.as_deref().unwrap_or_default()
                );
                history.push(Past::Result(ToolResult::new(
                    request_id,
                    CallOutcome::Denied,
                    text,
                )));
            }
            Said::Approval { .. } | Said::System(_) | Said::Reasoning | Said::Reference(_) => {}
        }
    }
    Ok(history)
}
