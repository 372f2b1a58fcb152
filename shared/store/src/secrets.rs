//! The operator's secrets: the admin key, and the keys of providers and forwarding targets.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use myelin_domain::same_secret;
use tokio::sync::Mutex;

use crate::{Error, Result};

#[async_trait]
pub trait Secrets: Send + Sync {
    async fn is_admin_key(&self, presented: &str) -> Result<bool>;
    /// The value that `api_key_env` or `token_env` names.
    async fn named(&self, name: &str) -> Result<Option<String>>;
}

/// A shorter admin key is never accepted.
pub const ADMIN_KEY_CHARS: usize = 32;
const USUAL_AGE: Duration = Duration::from_secs(60);
/// A miss may mean that the secret was just changed. This age bounds what strangers' guesses can cost.
const AGE_AFTER_MISS: Duration = Duration::from_secs(1);

pub struct SecretsManager {
    config: aws_config::SdkConfig,
    admin_id: String,
    providers_id: String,
    cache: Mutex<HashMap<String, (Instant, String)>>,
}

impl SecretsManager {
    pub fn new(config: &aws_config::SdkConfig, admin_id: String, providers_id: String) -> Self {
        Self {
            config: config.clone(),
            admin_id,
            providers_id,
            cache: Mutex::default(),
        }
    }

    async fn find<T>(
        &self,
        id: &str,
        pick: impl Fn(&str) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let mut cache = self.cache.lock().await;
        if let Some((read_at, value)) = cache
            .get(id)
            .filter(|(read_at, _)| read_at.elapsed() < USUAL_AGE)
        {
            let found = pick(value);
            if matches!(found, Ok(Some(_))) || read_at.elapsed() < AGE_AFTER_MISS {
                return found;
            }
        }
        let request = aws_sdk_secretsmanager::Client::new(&self.config)
            .get_secret_value()
            .secret_id(id);
        let value = request
            .send()
            .await
            .map_err(Error::unavailable)?
            .secret_string
            .unwrap_or_default();
        let found = pick(&value);
        cache.insert(id.to_owned(), (Instant::now(), value));
        found
    }
}

#[async_trait]
impl Secrets for SecretsManager {
    async fn is_admin_key(&self, presented: &str) -> Result<bool> {
        let matches = |key: &str| {
            Ok(
                (presented.len() >= ADMIN_KEY_CHARS && same_secret(key.trim(), presented))
                    .then_some(()),
            )
        };
        Ok(self.find(&self.admin_id, matches).await?.is_some())
    }

    async fn named(&self, name: &str) -> Result<Option<String>> {
        let pick = |json: &str| match serde_json::from_str::<HashMap<String, String>>(json) {
            Ok(mut values) => Ok(values.remove(name)),
            Err(_) => Err(Error::Unreadable(
                "the provider secret must be a JSON object of strings".into(),
            )),
        };
        self.find(&self.providers_id, pick).await
    }
}
