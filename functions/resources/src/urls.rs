//! The URLs that tenants register.

use myelin_outbound::Guard;
use myelin_service::{Error, Principal, Service};

/// Refuses early what a URL itself gives away. The address that a name leads to is checked each time it is dialled.
pub(crate) async fn check_url(
    service: &Service,
    caller: &Principal,
    url: &str,
) -> myelin_service::Result<()> {
    let guard = Guard::new(
        service
            .config()
            .await?
            .outbound_allow
            .iter()
            .chain(&caller.project.outbound_allow),
    );
    guard
        .check_url(url)
        .map(drop)
        .map_err(|refusal| Error::invalid("url", refusal.to_string()))
}
