//! The worker that a function's environment describes.

use std::sync::Arc;

use myelin_sandbox::{Launcher, Local, MicroVms, VmSettings};
use myelin_service::lambda::{self, variable};

use crate::Worker;

pub async fn start() -> anyhow::Result<Worker> {
    let aws = lambda::aws_config().await?;
    let service = lambda::start_with(&aws).await?;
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
