#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    myelin_http::init_logs();
    myelin_http::run(myelin_console::routes(
        std::env::var("MYELIN_OBJECT_ORIGIN").ok().as_deref(),
    ))
    .await
}
