//! The configuration in force: fixed at start, or pushed to the table so that models change without a deploy.

use std::{sync::Arc, time::Duration};

use myelin_domain::{config::Config, tenant::Project};

use crate::{Error, Result, Service};

const USUAL_AGE: Duration = Duration::from_secs(30);
const CONFIG_BYTES: usize = 128 * 1024;

impl Service {
    pub async fn config(&self) -> Result<Arc<Config>> {
        self.config_no_older_than(USUAL_AGE).await
    }

    pub async fn config_no_older_than(&self, age: Duration) -> Result<Arc<Config>> {
        if let Some(config) = &self.fixed_config {
            return Ok(config.clone());
        }
        let read = async {
            let Some(text) = self.store.config_text().await? else {
                return Ok(Arc::default());
            };
            let unreadable = |error| {
                myelin_store::Error::Unreadable(format!("push the configuration again: {error}"))
            };
            Ok(Arc::new(Config::parse_stored(&text).map_err(unreadable)?))
        };
        self.stored_config.get((), age, read).await
    }

    /// Reads the configuration again if it lacks this model, which may just have been added.
    pub async fn config_with(&self, model_id: &str) -> Result<Arc<Config>> {
        let config = self.config().await?;
        if config.model(model_id).is_some() {
            Ok(config)
        } else {
            self.config_no_older_than(Duration::ZERO).await
        }
    }

    pub(crate) async fn require_model(
        &self,
        project: &Project,
        model_id: &str,
    ) -> Result<Arc<Config>> {
        let config = self.config_with(model_id).await?;
        if config.model(model_id).is_some() && project.allows_model(model_id) {
            return Ok(config);
        }
        let ids = config.models.iter().map(|model| model.id.clone());
        Err(Error::UnknownModel(
            ids.filter(|id| project.allows_model(id)).collect(),
        ))
    }

    /// The id of the model that other people's clients know by this name.
    pub async fn model_named(&self, project: &Project, name: &str) -> Result<String> {
        let find = |config: &Config| {
            let mut allowed = config
                .models
                .iter()
                .filter(|model| project.allows_model(&model.id));
            let model = config
                .model(name)
                .or_else(|| allowed.find(|model| model.goes_by(name)));
            model.map(|model| model.id.clone())
        };
        let found = match find(&*self.config().await?) {
            None => find(&*self.config_no_older_than(Duration::ZERO).await?),
            found => found,
        };
        let id = found.unwrap_or_else(|| name.to_owned());
        self.require_model(project, &id).await?;
        Ok(id)
    }

    /// The default model, or else the first that the project may use.
    pub(crate) async fn usual_model(&self, project: &Project) -> Result<String> {
        let config = self.config().await?;
        let others = config.models.iter().map(|model| model.id.as_str());
        let mut ids = std::iter::once(config.default_model()).chain(others);
        let id = ids.find(|id| project.allows_model(id));
        Ok(id.ok_or(Error::UnknownModel(Vec::new()))?.to_owned())
    }

    /// Empty until one is pushed.
    pub async fn pushed_config(&self) -> Result<String> {
        Ok(self.store.config_text().await?.unwrap_or_default())
    }

    pub async fn push_config(&self, toml: &str) -> Result<()> {
        if self.fixed_config.is_some() {
            let message =
                "This server takes its configuration from --config. Edit that file and restart it.";
            return Err(Error::Conflict("config_fixed", message.to_owned()));
        }
        if toml.len() > CONFIG_BYTES {
            return Err(Error::PayloadTooLarge(CONFIG_BYTES as u64));
        }
        Config::parse(toml).map_err(|error| Error::invalid("toml", error.to_string()))?;
        self.store.put_config_text(toml).await?;
        self.stored_config.clear();
        Ok(())
    }
}
