//! Runs a sweep each time the schedule fires.

use lambda_runtime::{LambdaEvent, service_fn};
use myelin_service::Sweep;

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let service = myelin_service::lambda::start().await?;
    let handler = async |_: LambdaEvent<serde_json::Value>| {
        service
            .sweep(Sweep::Routine)
            .await
            .map_err(lambda_runtime::Error::from)
    };
    lambda_runtime::run(service_fn(handler))
        .await
        .map_err(anyhow::Error::from_boxed)
}
