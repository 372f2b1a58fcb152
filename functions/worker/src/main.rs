#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let worker = myelin_worker::lambda::start().await?;
    myelin_service::lambda::serve_queue(|message, deadline| worker.handle(message, Some(deadline)))
        .await
}
