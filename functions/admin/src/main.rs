#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let service = myelin_service::lambda::start().await?;
    myelin_http::run(myelin_http::router(myelin_admin::routes(), service)).await
}
