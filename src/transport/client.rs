//! A client of somebody else's Managed Agents server.

use std::{
    io::{BufRead, BufReader, Read},
    net::IpAddr,
    thread,
    time::Duration,
};

use serde_json::Value;
use ureq::{
    Agent, Body,
    http::{Request, Response, Uri},
    tls::{RootCerts, TlsConfig},
};

use super::environment::DUMMY_KEY;
use crate::wire::{json, managed_agents::route::BETA};

const LONGEST: u64 = 64 << 20;

#[derive(Clone)]
pub(crate) struct Client {
    url: String,
    agent: Agent,
}

pub(crate) fn headers() -> Vec<(String, String)> {
    let headers = [
        ("anthropic-version", "2023-06-01"),
        ("anthropic-beta", BETA),
        ("content-type", "application/json"),
    ];
    headers.map(|(name, value)| (name.to_owned(), value.to_owned())).into()
}

impl Client {
    pub(crate) fn new(url: &str, allows_remote: bool) -> Result<Self, String> {
        let uri = url
            .parse::<Uri>()
            .ok()
            .filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
        let host = uri
            .as_ref()
            .and_then(Uri::host)
            .ok_or_else(|| format!("`{url}` is no http or https URL"))?;
        let is_local = host == "localhost"
            || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        if !is_local && !allows_remote {
            return Err(format!(
                "`{host}` is not this machine; pass --allow-remote to create sessions there"
            ));
        }
        // Neither a redirect nor a proxy may lead elsewhere.
        let config = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(None)
            .max_idle_connections(0);
        let config = config.tls_config(tls());
        Ok(Self { url: url.trim_end_matches('/').to_owned(), agent: config.build().into() })
    }

    fn ask(
        &self,
        method: &str,
        path: &str,
        body: &Value,
        patience: Duration,
        in_all: Duration,
    ) -> Result<Response<Body>, ureq::Error> {
        let request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url))
            .header("x-api-key", DUMMY_KEY);
        let request = headers()
            .into_iter()
            .fold(request, |request, (name, value)| request.header(name, value));
        let request =
            request.body(if body.is_null() { String::new() } else { body.to_string() })?;
        let limited = self
            .agent
            .configure_request(request)
            .timeout_connect(Some(patience))
            .timeout_recv_response(Some(patience));
        self.agent.run(limited.timeout_global(Some(in_all)).build())
    }

    /// The status, and the body if it is JSON.
    pub(crate) fn call(
        &self,
        method: &str,
        path: &str,
        body: &Value,
        patience: Duration,
    ) -> Result<(u16, Value), ureq::Error> {
        let mut response = self.ask(method, path, body, patience, patience)?;
        let bytes = response.body_mut().with_config().limit(LONGEST).read_to_vec()?;
        Ok((response.status().as_u16(), json::parse_value(&bytes).unwrap_or_default()))
    }

    /// Returns the status. `tell` gets the data of each event and then `None`, until it returns false.
    pub(crate) fn stream(
        &self,
        path: &str,
        patience: Duration,
        tell: impl Fn(Option<String>) -> bool + Send + 'static,
    ) -> Result<u16, ureq::Error> {
        const LONGEST_STREAM: Duration = Duration::from_secs(600);
        let response = self.ask("GET", path, &Value::Null, patience, LONGEST_STREAM)?;
        let status = response.status().as_u16();
        thread::Builder::new().spawn(move || {
            let lines =
                BufReader::new(response.into_body().into_reader().take(4 * LONGEST)).split(b'\n');
            let mut data = Vec::new();
            for line in lines.map_while(Result::ok) {
                let line = String::from_utf8_lossy(line.trim_ascii());
                data.extend(
                    line.strip_prefix("data:")
                        .map(str::trim)
                        .filter(|part| !part.is_empty())
                        .map(str::to_owned),
                );
                if line.is_empty()
                    && !data.is_empty()
                    && !tell(Some(std::mem::take(&mut data).join(" ")))
                {
                    return;
                }
            }
            tell(None);
        })?;
        Ok(status)
    }
}

/// Trusts the system's certificates. `ring` builds in seconds, where the default provider takes minutes.
#[expect(deprecated, reason = "it has no post-quantum key exchange, which `docs/logs.md` says")]
pub(crate) fn tls() -> TlsConfig {
    let provider = std::sync::Arc::new(rustls::crypto::ring::default_provider());
    let config = TlsConfig::builder().unversioned_rustls_crypto_provider(provider);
    config.root_certs(RootCerts::PlatformVerifier).build()
}
