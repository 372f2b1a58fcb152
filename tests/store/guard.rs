//! The guarded client, with a resolver of our own and a server on loopback. No other address is ever dialled.

use std::{net::IpAddr, sync::Arc};

use async_trait::async_trait;
use axum::{Router, response::Redirect, routing::get};
use myelin_outbound::{Guard, Redirects, Resolver};

struct Always(&'static str);

#[async_trait]
impl Resolver for Always {
    async fn resolve(&self, _: &str) -> std::io::Result<Vec<IpAddr>> {
        Ok(vec![self.0.parse().unwrap()])
    }
}

fn guard(allowed: &[&str], address: &'static str) -> Guard {
    let ranges: Vec<_> = allowed.iter().map(|range| range.parse().unwrap()).collect();
    Guard::new(&ranges).with_resolver(Arc::new(Always(address)))
}

async fn server() -> u16 {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    let router = Router::new()
        .route("/", get(async || "reached"))
        .route("/away", get(async || Redirect::temporary("/")));
    tokio::spawn(axum::serve(listener, router).into_future());
    port
}

async fn fetch(guard: &Guard, url: &str) -> Result<u16, String> {
    let (client, url) = guard.client_for(url, Redirects::None)?;
    client
        .get(url)
        .send()
        .await
        .map(|response| response.status().as_u16())
        .map_err(|error| myelin_domain::text::causes(&error))
}

#[tokio::test]
async fn a_name_is_judged_by_the_address_that_it_resolves_to() {
    let url = format!("http://tools.example:{}/", server().await);
    for address in ["127.0.0.1", "::ffff:127.0.0.1"] {
        assert!(
            fetch(&guard(&[], address), &url)
                .await
                .unwrap_err()
                .contains("outbound_allow")
        );
    }
    assert!(
        fetch(&guard(&["127.0.0.2/32"], "127.0.0.1"), &url)
            .await
            .is_err()
    );
    assert_eq!(
        fetch(&guard(&["127.0.0.0/8"], "127.0.0.1"), &url).await,
        Ok(200)
    );
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let url = format!("http://tools.example:{}/away", server().await);
    assert_eq!(
        fetch(&guard(&["127.0.0.0/8"], "127.0.0.1"), &url).await,
        Ok(307)
    );
}

/// Only the URL's text is looked at here.
#[test]
fn private_addresses_are_refused_however_they_are_written() {
    let guard = guard(&[], "127.0.0.1");
    let private = "127.0.0.1 2130706433 0x7f.1 017700000001 0.0.0.0 10.1.2.3 100.64.0.1 169.254.1.1 172.31.0.1 192.168.0.1 224.0.0.1 \
        255.255.255.255 [::] [::1] [::ffff:10.0.0.1] [64:ff9b::a00:1] [2002:a00:1::] [fd00::1] [fe80::1] [ff02::1]";
    for host in private.split_whitespace() {
        assert!(
            guard.check_url(&format!("https://{host}/")).is_err(),
            "{host}"
        );
    }
    for url in [
        "file:///etc/passwd",
        "ftp://tools.example/",
        "https://user:password@tools.example/",
        "tools.example",
    ] {
        assert!(guard.check_url(url).is_err(), "{url}");
    }
    for host in ["tools.example", "172.32.0.1", "[2600::1]"] {
        assert!(
            guard.check_url(&format!("https://{host}/")).is_ok(),
            "{host}"
        );
    }
}
