use myelin_service::lambda;

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    myelin_outbound::Tls::prepare();
    let service = lambda::start().await?;
    lambda::serve_queue(|message, _| myelin_webhooks::handle(&service, message)).await
}
