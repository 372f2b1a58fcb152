//! The one HTTP client for URLs that tenants supply. It reaches public addresses, and the private ranges that the
//! operator opened, and nothing else.

mod spellings;
mod tls;

use std::{
    io,
    net::{IpAddr, SocketAddr},
    sync::{Arc, LazyLock},
    time::Duration,
};

use async_trait::async_trait;
use ipnet::IpNet;
use reqwest::{
    dns::{Addrs, Name, Resolve, Resolving},
    redirect::Policy,
};
use tokio::net::TcpStream;
use url::{Host, Url};

pub use spellings::spellings;
pub use tls::{ROOTS, Tls};

const URL_BYTES: usize = 2048;
const CONNECT_PATIENCE: Duration = Duration::from_secs(5);

/// Of IPv6 only `2000::/3` is public; the last four here are its parts that embed IPv4 or are never routed.
static NOT_PUBLIC: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    let ranges = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.0.2.0/24 \
        192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3 \
        ::/3 4000::/2 8000::/1 2001::/23 2001:db8::/32 2002::/16 3fff::/20";
    ranges
        .split_whitespace()
        .map(|range| range.parse().expect("these ranges are valid"))
        .collect()
});

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error(
        "must be an http or https URL of at most {URL_BYTES} bytes, with no user name or password"
    )]
    Malformed,
    #[error("{0} is a private address, and is not in outbound_allow")]
    Private(IpAddr),
    /// The address itself stays out of the message: tenants read it, and it maps the operator's network.
    #[error("{0} has a private address that is not in outbound_allow")]
    PrivateName(String),
}

pub type DialError = Box<dyn std::error::Error + Send + Sync>;

#[async_trait]
pub trait Resolver: Send + Sync {
    async fn resolve(&self, host: &str) -> io::Result<Vec<IpAddr>>;
}

pub struct SystemResolver;

#[async_trait]
impl Resolver for SystemResolver {
    async fn resolve(&self, host: &str) -> io::Result<Vec<IpAddr>> {
        Ok(tokio::net::lookup_host((host, 0))
            .await?
            .map(|address| address.ip())
            .collect())
    }
}

#[derive(Clone, Copy)]
pub enum Redirects {
    None,
    /// A few, of the two kinds that keep the method and the body.
    SameOrigin,
}

impl Redirects {
    fn policy(self) -> Policy {
        match self {
            Self::None => Policy::none(),
            Self::SameOrigin => Policy::custom(|attempt| {
                let earlier = attempt.previous();
                let stays = earlier
                    .iter()
                    .all(|url| url.origin() == attempt.url().origin());
                let is_followed =
                    matches!(attempt.status().as_u16(), 307 | 308) && stays && earlier.len() <= 3;
                if is_followed {
                    attempt.follow()
                } else {
                    attempt.stop()
                }
            }),
        }
    }
}

#[derive(Clone)]
pub struct Guard {
    allowed: Arc<[IpNet]>,
    resolver: Arc<dyn Resolver>,
}

impl Guard {
    pub fn new<'a>(allowed: impl IntoIterator<Item = &'a IpNet>) -> Self {
        Self {
            allowed: allowed.into_iter().copied().collect(),
            resolver: Arc::new(SystemResolver),
        }
    }

    pub fn with_resolver(self, resolver: Arc<dyn Resolver>) -> Self {
        Self { resolver, ..self }
    }

    fn check(&self, address: IpAddr) -> Result<(), Refusal> {
        let address = address.to_canonical();
        let within = |ranges: &[IpNet]| ranges.iter().any(|range| range.contains(&address));
        if within(&NOT_PUBLIC) && !within(&self.allowed) {
            Err(Refusal::Private(address))
        } else {
            Ok(())
        }
    }

    /// Checks what the URL itself shows. A literal address never reaches the resolver, so it is checked here.
    pub fn check_url(&self, text: &str) -> Result<Url, Refusal> {
        let is_plain = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && url.username().is_empty()
                && url.password().is_none()
        };
        let url = Url::parse(text)
            .ok()
            .filter(|url| text.len() <= URL_BYTES && is_plain(url))
            .ok_or(Refusal::Malformed)?;
        self.check_host(&url.host().ok_or(Refusal::Malformed)?)?;
        Ok(url)
    }

    pub fn check_host(&self, host: &Host<impl Sized>) -> Result<(), Refusal> {
        match *host {
            Host::Ipv4(address) => self.check(address.into()),
            Host::Ipv6(address) => self.check(address.into()),
            Host::Domain(_) => Ok(()),
        }
    }

    async fn open_addresses(&self, name: &str) -> Result<Vec<IpAddr>, DialError> {
        let found = self.resolver.resolve(name).await?;
        let (open, closed): (Vec<_>, Vec<_>) = found
            .into_iter()
            .partition(|&address| self.check(address).is_ok());
        if open.is_empty() && !closed.is_empty() {
            return Err(Refusal::PrivateName(name.to_owned()).into());
        }
        Ok(open)
    }

    pub async fn connect(&self, host: &Host, port: u16) -> Result<TcpStream, DialError> {
        self.check_host(host)?;
        let addresses = match host {
            Host::Domain(name) => self.open_addresses(name).await?,
            Host::Ipv4(address) => vec![(*address).into()],
            Host::Ipv6(address) => vec![(*address).into()],
        };
        let mut failure = io::Error::other("it has no address");
        for address in addresses {
            let dialled =
                tokio::time::timeout(CONNECT_PATIENCE, TcpStream::connect((address, port))).await;
            match dialled.unwrap_or_else(|late| Err(late.into())) {
                Ok(connection) => {
                    connection.set_nodelay(true)?;
                    return Ok(connection);
                }
                Err(error) => failure = error,
            }
        }
        Err(failure.into())
    }

    /// It uses no proxy, and checks a name by the addresses that it resolves to when they are dialled.
    /// The caller must put each URL's host through `check_host`.
    pub fn client(&self, tls: Tls, redirects: Redirects) -> reqwest::ClientBuilder {
        tls.client()
            .dns_resolver(self.clone())
            .redirect(redirects.policy())
            .no_proxy()
            .connect_timeout(CONNECT_PATIENCE)
            .user_agent(concat!("myelin/", env!("CARGO_PKG_VERSION")))
    }

    /// A client for this one URL, whose origin it never leaves. The error says why there is none.
    pub fn client_for(
        &self,
        url: &str,
        redirects: Redirects,
    ) -> Result<(reqwest::Client, Url), String> {
        let url = self.check_url(url).map_err(|refusal| refusal.to_string())?;
        let builder = self.client(Tls::for_url(&url), redirects);
        Ok((builder.build().map_err(|error| error.to_string())?, url))
    }
}

impl Resolve for Guard {
    fn resolve(&self, name: Name) -> Resolving {
        let guard = self.clone();
        Box::pin(async move {
            let open = guard.open_addresses(name.as_str()).await?;
            Ok(Box::new(open.into_iter().map(|address| SocketAddr::new(address, 0))) as Addrs)
        })
    }
}
