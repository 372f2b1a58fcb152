#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let service = myelin_service::lambda::start().await?;
    myelin_http::run_streaming(myelin_adapters::routes().with_state(service)).await
}
