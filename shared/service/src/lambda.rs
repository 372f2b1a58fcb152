//! What every function does on Lambda: build the service from its environment, and take queue messages from SQS.

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use aws_config::{
    BehaviorVersion, SdkConfig, environment::EnvironmentVariableCredentialsProvider,
    retry::RetryConfig, timeout::TimeoutConfig,
};
use aws_lambda_events::sqs::{SqsBatchResponse, SqsEvent};
use aws_smithy_http_client::tls::{Provider, rustls_provider::CryptoMode};
use lambda_runtime::{LambdaEvent, service_fn};
use myelin_domain::{logged::Logged, resource::QueueMessage, time::Clock};
use myelin_store::{
    Store,
    objects::S3,
    queue::{QueueUrls, Sqs},
    secrets::SecretsManager,
    vault::Kms,
};
use tokio::time::Instant;

use crate::{Parts, Result, Service, telemetry};

pub fn variable(name: &str) -> anyhow::Result<String> {
    std::env::var(name).with_context(|| format!("the environment variable {name} is not set"))
}

/// Credentials and region come from the environment alone, as Lambda sets them.
pub async fn aws_config() -> anyhow::Result<SdkConfig> {
    // Every attempt together must fit well inside a lease and inside API Gateway's 29 s.
    let timeouts = TimeoutConfig::builder().connect_timeout(Duration::from_secs(2));
    // Every service's client shares this one, and so its connections and its TLS configuration.
    let http =
        aws_smithy_http_client::Builder::new().tls_provider(Provider::Rustls(CryptoMode::AwsLc));
    let loader = aws_config::defaults(BehaviorVersion::latest())
        .http_client(http.build_https())
        .credentials_provider(EnvironmentVariableCredentialsProvider::new())
        .region(aws_config::Region::new(variable("AWS_REGION")?))
        .retry_config(
            RetryConfig::standard()
                .with_max_attempts(4)
                .with_initial_backoff(Duration::from_millis(40)),
        )
        .timeout_config(
            timeouts
                .operation_attempt_timeout(Duration::from_secs(4))
                .build(),
        );
    Ok(loader.load().await)
}

pub async fn start() -> anyhow::Result<Arc<Service>> {
    start_with(&aws_config().await?).await
}

pub async fn start_with(aws: &SdkConfig) -> anyhow::Result<Arc<Service>> {
    telemetry::init_logs();
    let objects = Arc::new(S3::new(aws, variable("MYELIN_BUCKET")?));
    let service = Service::new(Parts {
        store: Store::on_aws(aws, variable("MYELIN_TABLE")?, objects),
        queue: Arc::new(Sqs::new(
            aws,
            QueueUrls {
                turns: variable("MYELIN_TURN_QUEUE")?,
                takeovers: variable("MYELIN_TAKEOVER_QUEUE")?,
                watchdogs: variable("MYELIN_WATCHDOG_QUEUE")?,
                webhooks: variable("MYELIN_WEBHOOK_QUEUE")?,
            },
        )),
        vault: Arc::new(Kms {
            config: aws.clone(),
            key_id: variable("MYELIN_KMS_KEY")?,
        }),
        secrets: Arc::new(SecretsManager::new(
            aws,
            variable("MYELIN_ADMIN_SECRET")?,
            variable("MYELIN_PROVIDER_SECRET")?,
        )),
        clock: Clock::system(),
        config: None,
        signals: false,
    });
    let is_off = variable("MYELIN_SANDBOX")? == "off";
    service.set_sandbox_problem(is_off.then(|| "this stack was deployed without one".to_owned()));
    // Init has a whole CPU, so the TLS handshake with DynamoDB is cheapest here. A failure shows on the first request.
    if let Ok(read) = tokio::time::timeout(Duration::from_secs(2), service.config()).await {
        read.or_log("the configuration could not be read at start-up");
    }
    Ok(service)
}

/// When Lambda will end this invocation.
pub fn deadline(context: &lambda_runtime::Context) -> Instant {
    Instant::now()
        + context
            .deadline()
            .duration_since(std::time::SystemTime::now())
            .unwrap_or_default()
}

/// Handles a batch's queue messages at once, and reports only those that failed. A malformed one is dropped: it never will do.
pub async fn serve_queue<F>(handle: impl Fn(QueueMessage, Instant) -> F) -> anyhow::Result<()>
where
    F: Future<Output = Result<()>>,
{
    let handle = &handle;
    let batch = service_fn(|event: LambdaEvent<SqsEvent>| async move {
        let deadline = deadline(&event.context);
        let records = event.payload.records.into_iter().map(|record| async move {
            let Ok(message) = serde_json::from_str(record.body.as_deref().unwrap_or_default())
            else {
                tracing::warn!(
                    message_id = record.message_id,
                    "dropped a queue message that cannot be read"
                );
                return None;
            };
            let error = handle(message, deadline).await.err()?;
            tracing::error!(%error, message_id = record.message_id, "a queue message failed");
            record.message_id
        });
        let mut reply = SqsBatchResponse::default();
        for failed in futures::future::join_all(records)
            .await
            .into_iter()
            .flatten()
        {
            reply.add_failure(failed);
        }
        Ok::<_, lambda_runtime::Error>(reply)
    });
    lambda_runtime::run(batch)
        .await
        .map_err(anyhow::Error::from_boxed)
}
