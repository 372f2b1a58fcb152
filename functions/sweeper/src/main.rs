use lambda_runtime::{LambdaEvent, service_fn};
use myelin_sweeper::{Sweep, sweep};

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let service = myelin_service::lambda::start().await?;
    let handler = async |_: LambdaEvent<serde_json::Value>| {
        sweep(&service, Sweep::Routine)
            .await
            .map_err(lambda_runtime::Error::from)
    };
    lambda_runtime::run(service_fn(handler))
        .await
        .map_err(anyhow::Error::from_boxed)
}
