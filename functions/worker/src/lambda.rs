//! The worker that a function's environment describes.

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use myelin_domain::logged::Logged;
use myelin_outbound::Tls;
use myelin_sandbox::{Launcher, Local, MicroVms, VmSettings};
use myelin_service::{
    Service,
    lambda::{self, variable},
};

use crate::Worker;

fn minutes(name: &str) -> anyhow::Result<Duration> {
    let count: f64 = variable(name)?
        .parse()
        .with_context(|| format!("{name} is not a number"))?;
    Ok(Duration::try_from_secs_f64(count * 60.0)?)
}

/// Init has a whole CPU, so what the first turn needs is cheapest here. A failure shows in that turn.
async fn prepare(service: &Service) {
    Tls::prepare();
    let read_key = async {
        let config = service.config().await?;
        if let Some(name) = config
            .models
            .iter()
            .find_map(|model| model.api_key_env.as_ref())
        {
            service.secrets.named(name).await?;
        }
        myelin_service::Result::<()>::Ok(())
    };
    if let Ok(read) = tokio::time::timeout(Duration::from_secs(2), read_key).await {
        read.or_log("the providers' keys could not be read at start-up");
    }
}

pub async fn start() -> anyhow::Result<Worker> {
    let aws = lambda::aws_config().await?;
    let service = lambda::start_with(&aws).await?;
    prepare(&service).await;
    let launcher: Option<Arc<dyn Launcher>> = match variable("MYELIN_SANDBOX")?.as_str() {
        "off" => None,
        "bubblewrap" => Some(Arc::new(Local::new(
            variable("MYELIN_GUEST")?.into(),
            Default::default(),
        ))),
        "microvm" => {
            let settings = VmSettings {
                image: variable("MYELIN_MICROVM_IMAGE")?,
                ingress_connector: variable("MYELIN_MICROVM_INGRESS")?,
                egress_connector: variable("MYELIN_MICROVM_EGRESS")?,
                packages: variable("MYELIN_SANDBOX_PACKAGES")?,
                idle: minutes("MYELIN_MICROVM_IDLE_MINUTES")?,
                suspended: minutes("MYELIN_MICROVM_SUSPENDED_MINUTES")?,
            };
            Some(Arc::new(MicroVms::new(&aws, settings)))
        }
        other => {
            anyhow::bail!("MYELIN_SANDBOX is {other:?}; it must be microvm, bubblewrap or off")
        }
    };
    Ok(Worker {
        service,
        launcher,
        provider: Arc::new(myelin_llm::Client::new(aws.credentials_provider())),
    })
}
