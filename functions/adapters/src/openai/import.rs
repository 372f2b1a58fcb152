//! Turning items that no session has into a history.

use std::collections::{HashMap, HashSet};

use myelin_domain::{
    content::{CallOutcome, ToolResult},
    import::Past,
    limits::{IMPORTED_TURNS, MULTIPART_BYTES},
    tenant::Scope,
    to_json,
    turn::Needs,
};
use myelin_service::{Error, Result};
use serde_json::json;

use super::{
    input::{Given, Said, read_item},
    items::Item,
    stored::items_around,
};
use crate::{content::Intake, request::Client};

const NOT_KEPT: &str = "[The client did not keep this call's output.]";
const FILES_NOT_KEPT: &str = "\n[Its files are left out.]";

/// Puts the item that each reference names in its place. Each turn is read once.
pub async fn resolve(client: &Client, items: &mut [Given]) -> Result<()> {
    let id_of = |given: &Given| match &given.said {
        Said::Reference(id) => Some(id.clone()),
        _ => None,
    };
    let wanted: HashSet<_> = items.iter().filter_map(id_of).collect();
    if !wanted.is_empty() {
        client.require_key_for("a history")?;
        client.require(Scope::SessionsWrite)?;
    }
    let too_much = || {
        Error::invalid(
            "input",
            format!(
                "may refer to at most {IMPORTED_TURNS} responses, and to {MULTIPART_BYTES} bytes of items"
            ),
        )
    };
    let mut known = HashMap::<String, Item>::new();
    let mut read = HashSet::new();
    let mut bytes = 0;
    for given in items {
        let Said::Reference(id) = &given.said else {
            continue;
        };
        let missing = || Error::missing("item", id);
        let place = given.place.ok_or_else(missing)?;
        if !known.contains_key(id) && read.insert((place.session, place.seq)) {
            if read.len() > IMPORTED_TURNS {
                return Err(too_much());
            }
            let key = client.session(place.session).map_err(|_| missing())?;
            let state = match client.service.state(key).await {
                Err(Error::SessionNotFound) => return Err(missing()),
                Ok(state) if state.expires_at.is_some() => return Err(missing()),
                state => state?,
            };
            let items = items_around(client, key, &state, place.seq).await?;
            let items = items.into_iter().filter(|item| wanted.contains(&item.id));
            known.extend(items.map(|item| (item.id.clone(), item)));
        }
        // One that its turn lacks is the text of a model call that was tried again.
        given.said = match known.get(id) {
            Some(item) => {
                bytes += to_json(item).len();
                if bytes > MULTIPART_BYTES {
                    return Err(too_much());
                }
                read_item("input", json!(item))?.said
            }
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
