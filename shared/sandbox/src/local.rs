//! Sandboxes on this machine.

use std::{path::PathBuf, sync::Arc, time::Duration};

use async_trait::async_trait;
use myelin_domain::{config, id::SessionKey, logged::Logged};
use tokio::{io::AsyncReadExt, sync::OnceCell, time::Instant};

use crate::{
    Error, Launcher, Opened, Result, Sandbox, bubblewrap,
    client::{self, Guest},
    docker,
    pool::{Pool, Warm},
    socket::Socket,
};

const INVENTORY: &str = r#"
printf 'Programs:'
for name in python3 pip node npm cargo ruby perl gcc make git jq awk sed grep find tar zip unzip sqlite3 curl convert ffmpeg pandoc pdftotext; do
  command -v $name >/dev/null && printf ' %s' $name
done
command -v python3 >/dev/null && python3 -I -c '
import importlib.util as u
names = "numpy pandas scipy matplotlib openpyxl PIL sklearn docx pptx pypdf reportlab bs4 yaml requests".split()
print("\nPython packages besides the standard library:", " ".join(filter(u.find_spec, names)) or "none")'
true"#;

pub struct Local {
    /// A program that runs the guest when given `guest` as its first argument.
    program: PathBuf,
    probe_limits: config::Sandbox,
    pool: Arc<Pool>,
    inventory: OnceCell<std::result::Result<String, String>>,
}

impl Local {
    pub fn new(program: PathBuf, limits: config::Sandbox) -> Self {
        Self {
            program,
            pool: Pool::new(&limits),
            probe_limits: limits,
            inventory: OnceCell::new(),
        }
    }

    async fn start(&self, epoch: u64, limits: &config::Sandbox) -> Result<Warm> {
        let (socket, listener) = Socket::bind().map_err(Error::lost)?;
        let http = client::http(myelin_outbound::Tls::Unused)
            .unix_socket(socket.path.clone())
            .build()
            .map_err(Error::lost)?;
        let mut started = if cfg!(target_os = "linux") {
            bubblewrap::start(&self.program, listener, limits)?
        } else {
            docker::start(listener, &http, limits).await?
        };
        let guest = Arc::new(Guest {
            http: http.clone(),
            http1: http,
            origin: "http://guest".into(),
            headers: started.headers.clone(),
            epoch,
            limits: limits.clone(),
            is_proxied: false,
            _socket: Some(Arc::new(socket)),
        });
        if let Err(error) = guest.ping().await {
            let mut said = String::new();
            if let Some(stderr) = started.process.stderr.take() {
                let mut start = stderr.take(1000);
                let read =
                    tokio::time::timeout(Duration::from_secs(1), start.read_to_string(&mut said))
                        .await;
                read.or_log("a sandbox that did not start has not exited either");
            }
            return Err(if said.is_empty() {
                error
            } else {
                Error::Lost(said.trim().to_owned())
            });
        }
        Ok(Warm {
            _started: started,
            guest,
            used_at: Instant::now(),
            bytes: 0,
        })
    }
}

#[async_trait]
impl Launcher for Local {
    async fn inventory(&self) -> std::result::Result<String, String> {
        let probe = async || {
            let ran = async {
                let warm = self.start(1, &self.probe_limits).await?;
                let command = crate::Command {
                    script: INVENTORY.to_owned(),
                    timeout_seconds: 30,
                    output_bytes: 1 << 16,
                    overflow_path: String::new(),
                };
                warm.guest.run(command, &|_| {}).await
            };
            ran.await
                .map(|ran| ran.output.trim().to_owned())
                .map_err(|error| error.to_string())
        };
        self.inventory.get_or_init(probe).await.clone()
    }

    async fn open(
        &self,
        key: SessionKey,
        _: Option<&str>,
        epoch: u64,
        limits: &config::Sandbox,
    ) -> Result<Opened> {
        let kept = self.pool.lock().get_mut(&key).map(|warm| {
            warm.guest = Arc::new(Guest {
                epoch,
                limits: limits.clone(),
                ..Guest::clone(&warm.guest)
            });
            warm.used_at = Instant::now();
            warm.guest.clone()
        });
        if let Some(guest) = kept {
            match guest.ping().await {
                Err(Error::Lost(_)) => {}
                answer => {
                    return answer.map(|()| Opened {
                        sandbox: guest,
                        handle: None,
                    });
                }
            }
        }
        let warm = self.start(epoch, limits).await?;
        let sandbox = warm.guest.clone();
        self.pool.add(key, warm);
        Ok(Opened {
            sandbox,
            handle: None,
        })
    }

    async fn end(&self, key: SessionKey, _: Option<&str>) -> Result<()> {
        self.pool.lock().remove(&key);
        Ok(())
    }
}
