//! Taking a safeguard away on its way to the store, to show that the simulation notices.

use myelin_domain::{
    log::{Body, Entry, OutputsUpdate, Record},
    to_json,
    turn::{Outcome, WarningCode},
};
use myelin_local::dynamo::TABLE;
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sabotage {
    Fence,
    SlotRelease,
    /// A worker whose hand-off is overtaken by a cancel forgets the outputs that it owes.
    OwedOutputs,
    /// A fork of a running turn claims that its workspace has that turn's attachments.
    ForkedInputs,
}

impl Sabotage {
    pub fn apply(self, operation: &str, request: &mut Value) {
        match (self, operation) {
            (Self::Fence, "PutItem") if is_entry(&request["Item"]) => {
                request
                    .as_object_mut()
                    .unwrap()
                    .remove("ConditionExpression");
            }
            (Self::SlotRelease, "TransactWriteItems") => {
                let keeps = |item: &Value| {
                    item["Update"]["ExpressionAttributeValues"]
                        .get(":less")
                        .is_none()
                };
                request["TransactItems"]
                    .as_array_mut()
                    .unwrap()
                    .retain(keeps);
            }
            (Self::OwedOutputs, "TransactWriteItems") => {
                let state = &request["TransactItems"][0]["Update"]["ExpressionAttributeValues"];
                let next_epoch = state[":epoch"]["N"]
                    .as_str()
                    .and_then(|epoch| epoch.parse().ok());
                edit_entry(request.pointer_mut("/TransactItems/1/Put/Item"), |entry| {
                    if is_cancel(entry) && Some(entry.epoch + 1) == next_epoch {
                        forget_outputs(entry);
                    }
                });
            }
            (Self::ForkedInputs, "BatchWriteItem") => {
                for write in request["RequestItems"][TABLE].as_array_mut().unwrap() {
                    edit_entry(write.pointer_mut("/PutRequest/Item"), |entry| {
                        if is_cancel(entry) {
                            entry.records.insert(0, Record::new(Body::WorkspaceSaved));
                        }
                    });
                }
            }
            _ => {}
        }
    }
}

fn is_entry(item: &Value) -> bool {
    item["sk"]["S"]
        .as_str()
        .is_some_and(|key| key.starts_with("E#"))
}

fn is_cancel(entry: &Entry) -> bool {
    matches!(
        entry.records.last().unwrap().body,
        Body::End {
            outcome: Outcome::Cancelled,
            ..
        }
    )
}

fn edit_entry(item: Option<&mut Value>, edit: impl FnOnce(&mut Entry)) {
    let Some(json) = item
        .filter(|item| is_entry(item))
        .and_then(|item| item.pointer_mut("/d/S"))
    else {
        return;
    };
    let mut entry = serde_json::from_str(json.as_str().unwrap()).unwrap();
    edit(&mut entry);
    *json = to_json(&entry).into();
}

fn forget_outputs(entry: &mut Entry) {
    for record in &mut entry.records {
        if let Body::Warning {
            code: WarningCode::FileNotDelivered,
            ..
        } = record.body
        {
            record.body = Body::Outputs(OutputsUpdate::default());
        }
    }
}
