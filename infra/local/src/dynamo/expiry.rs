//! What DynamoDB's time to live does.

use aws_sdk_dynamodb::{Client, types::AttributeValue};
use myelin_domain::time::Time;

use super::engine::TABLE;

/// Other calls get their turn between pages.
const PAGE_ITEMS: i32 = 200;
const HAS_EXPIRED: &str = "expires < :now";

pub async fn remove_expired(client: &Client, now: Time) -> anyhow::Result<()> {
    let now = AttributeValue::N(now.seconds().to_string());
    let scan = (client.scan().table_name(TABLE))
        .projection_expression("pk, sk")
        .filter_expression(HAS_EXPIRED)
        .expression_attribute_values(":now", now.clone())
        .limit(PAGE_ITEMS);
    let mut keys = scan.into_paginator().items().send();
    while let Some(key) = keys.try_next().await? {
        let delete = (client.delete_item().table_name(TABLE))
            .set_key(Some(key))
            .condition_expression(HAS_EXPIRED)
            .expression_attribute_values(":now", now.clone());
        if let Err(error) = delete.send().await {
            let error = error.into_service_error();
            // The item may have been written again since the scan.
            anyhow::ensure!(error.is_conditional_check_failed_exception(), error);
        }
    }
    Ok(())
}
