//! Which proxy leads to an API server. The rules are kubectl's, since people test a kubeconfig with that.
//!
//! kube's own differ: its `NO_PROXY` overrides `proxy-url`, `example.com` there leaves out the subdomains,
//! it sends calls to loopback through the proxy, and it refuses a `NO_PROXY` with an entry that it cannot read.

use std::net::IpAddr;

use http::Uri;
use hyper_util::client::proxy::matcher::Matcher;
use kube::Config;
use kube::config::{ExecAuthCluster, KubeConfigOptions, Kubeconfig, KubeconfigError};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

const PROXY_URL: &str = "the kubeconfig's proxy-url";
const HTTPS_PROXY: &str = "HTTPS_PROXY";

/// Names the setting, and never quotes it: a proxy's URL can hold a password.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ProxyError {
    #[error("{0} is not a URL that starts with http://, https:// or socks5://")]
    NotAProxy(&'static str),
    #[error("{0} has a user name, which Baton can give only to an HTTP proxy")]
    SocksWithUser(&'static str),
}

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    Proxy(#[from] ProxyError),
    #[error(transparent)]
    Kubeconfig(KubeconfigError),
}

/// A context of a kubeconfig, with the proxy that it or the environment names.
pub async fn load(mut kubeconfig: Kubeconfig, context: Option<String>) -> Result<Config, LoadError> {
    let context = context.or(kubeconfig.current_context.clone());
    let own = cluster_of(&mut kubeconfig, context.as_deref()).and_then(|cluster| cluster.proxy_url.take());
    let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
    let mut config = match Config::from_custom_kubeconfig(kubeconfig.clone(), &options).await {
        Err(error @ (KubeconfigError::ParseProxyUrl(_) | KubeconfigError::ParseNoProxy(_))) => {
            without_proxy(&kubeconfig, options.context.as_deref()).ok_or(error)
        }
        loaded => loaded,
    }
    .map_err(LoadError::Kubeconfig)?;
    let own = own.unwrap_or_default();
    config.proxy_url = choose(&config.cluster_url, &own, &variable(HTTPS_PROXY), &variable("NO_PROXY"))?;
    Ok(config)
}

/// What kube makes of a context, for when it has found the context sound and then refused the environment.
fn without_proxy(kubeconfig: &Kubeconfig, context: Option<&str>) -> Option<Config> {
    let context =
        kubeconfig.contexts.iter().find(|it| Some(it.name.as_str()) == context)?.context.as_ref()?;
    let cluster = kubeconfig.clusters.iter().find(|it| it.name == context.cluster)?.cluster.as_ref()?;
    let user = kubeconfig.auth_infos.iter().find(|it| Some(&it.name) == context.user.as_ref());
    // This has the certificate authority, whether that is in the kubeconfig or in a file.
    let loaded = ExecAuthCluster::try_from(cluster).ok()?;
    let certificates =
        |pem: &Vec<u8>| CertificateDer::pem_slice_iter(pem).flatten().map(|it| it.to_vec()).collect();

    let mut config = Config::new(cluster.server.as_ref()?.parse().ok()?);
    config.default_namespace = context.namespace.clone().unwrap_or(config.default_namespace);
    config.root_cert = loaded.certificate_authority_data.as_ref().map(certificates);
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or_default();
    config.disable_compression = cluster.disable_compression.unwrap_or_default();
    config.tls_server_name = cluster.tls_server_name.clone();
    config.auth_info = user.and_then(|it| it.auth_info.clone()).unwrap_or_default();
    if let Some(exec) = config.auth_info.exec.as_mut().filter(|it| it.provide_cluster_info) {
        exec.cluster = Some(loaded);
    }
    Some(config)
}

pub fn cluster_of<'a>(
    kubeconfig: &'a mut Kubeconfig,
    context: Option<&str>,
) -> Option<&'a mut kube::config::Cluster> {
    let context =
        kubeconfig.contexts.iter().find(|it| Some(it.name.as_str()) == context)?.context.as_ref()?;
    kubeconfig.clusters.iter_mut().find(|it| it.name == context.cluster)?.cluster.as_mut()
}

fn variable(name: &str) -> String {
    let value = |name: &str| std::env::var(name).ok().filter(|it| !it.is_empty());
    value(name).or_else(|| value(&name.to_lowercase())).unwrap_or_default()
}

/// An empty setting is not set.
fn choose(server: &Uri, own: &str, https_proxy: &str, no_proxy: &str) -> Result<Option<Uri>, ProxyError> {
    if !own.is_empty() {
        parse(PROXY_URL, own).map(Some)
    } else if https_proxy.is_empty() || server.scheme_str() != Some("https") || is_exempt(server, no_proxy) {
        Ok(None)
    } else if https_proxy.contains("://") {
        parse(HTTPS_PROXY, https_proxy).map(Some)
    } else {
        parse(HTTPS_PROXY, &format!("http://{https_proxy}")).map(Some)
    }
}

/// `setting` is what an error calls the URL.
pub fn parse(setting: &'static str, url: &str) -> Result<Uri, ProxyError> {
    let read = |url: &str| url.parse::<Uri>().map_err(|_| ProxyError::NotAProxy(setting));
    let proxy = read(url)?;
    match (proxy.scheme_str(), proxy.authority()) {
        (Some("http" | "https"), _) => Ok(proxy),
        (Some("socks5" | "socks5h"), Some(at)) if at.as_str().contains('@') => {
            Err(ProxyError::SocksWithUser(setting))
        }
        (Some("socks5" | "socks5h"), Some(at)) => {
            read(&format!("socks5://{}:{}", at.host(), at.port_u16().unwrap_or(1080)))
        }
        _ => Err(ProxyError::NotAProxy(setting)),
    }
}

fn is_exempt(server: &Uri, no_proxy: &str) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    let is_loopback = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|it| it.is_loopback());
    let (entries, port) =
        (no_proxy.split(',').map(str::trim), format!(":{}", server.port_u16().unwrap_or(443)));
    // The matcher knows no ports, and no `*` before a domain or for an address.
    let hosts = entries.clone().map(|it| it.strip_suffix(&port).unwrap_or(it).trim_matches(['*', '[', ']']));
    let matcher = Matcher::builder()
        .all("proxy")
        .no(Vec::from_iter(hosts.filter(|it| !it.is_empty())).join(","))
        .build();
    is_loopback || entries.clone().any(|it| it == "*") || matcher.intercept(server).is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(server: &str, own: &str, https_proxy: &str, no_proxy: &str) -> Result<String, ProxyError> {
        let proxy = choose(&server.parse().unwrap(), own, https_proxy, no_proxy)?;
        Ok(proxy.map(|it| it.to_string()).unwrap_or_default())
    }

    #[test]
    fn the_kubeconfig_comes_before_the_environment_and_no_error_quotes_either() {
        for (own, https_proxy, no_proxy, expected) in [
            ("", "", "", Ok("")),
            ("", "http://all:3128", "", Ok("http://all:3128/")),
            ("", "me:secret@all:3128", "", Ok("http://me:secret@all:3128/")),
            ("http://own", "http://all", "*", Ok("http://own/")),
            ("socks5://own", "", "", Ok("socks5://own:1080/")),
            ("socks5h://[::1]:9", "", "", Ok("socks5://[::1]:9/")),
            ("socks5://me:secret@own", "", "", Err(ProxyError::SocksWithUser(PROXY_URL))),
            ("own:3128", "", "", Err(ProxyError::NotAProxy(PROXY_URL))),
            ("not a URL", "", "", Err(ProxyError::NotAProxy(PROXY_URL))),
            ("", "ftp://all", "", Err(ProxyError::NotAProxy(HTTPS_PROXY))),
            ("", "ftp://all", "example.com", Ok("")),
        ] {
            let found = chosen("https://eu.example.com", own, https_proxy, no_proxy);
            assert_eq!(found, expected.map(String::from), "{own} {https_proxy} {no_proxy}");
        }
    }

    #[test]
    fn no_proxy_takes_domains_addresses_ranges_and_ports() {
        for (server, no_proxy, is_direct) in [
            ("https://eu.example.com", "other, EXAMPLE.com", true),
            ("https://eu.example.com", ".example.com", true),
            ("https://eu.example.com", "*.example.com", true),
            ("https://eu.example.com", "eu.example.com:443", true),
            ("https://eu.example.com:6443", "eu.example.com:443", false),
            ("https://eu.example.com", "ample.com,us.example.com", false),
            ("https://eu.example.com", "<local>,,example.com,", true),
            ("https://eu.example.com.", "<local>,other,", false),
            ("https://10.1.2.3:6443", "10.0.0.0/8", true),
            ("https://10.1.2.3:6443", "10.1.2.3:6443", true),
            ("https://10.1.2.3:6443", "10.1.2.30,10.2.0.0/16", false),
            ("https://10.1.2.3:6443", "other,*", true),
            ("https://[fd00::1]:6443", "fd00::/8", true),
            ("https://[fd00::1]:6443", "[fd00::1]:6443", true),
            ("https://[fd00::1]:6443", "", false),
            ("https://127.0.0.1:6443", "", true),
            ("https://[::1]:6443", "", true),
            ("https://localhost", "", true),
            ("http://eu.example.com", "", true),
        ] {
            let found = chosen(server, "", "http://all", no_proxy).unwrap();
            assert_eq!(found.is_empty(), is_direct, "{server} with {no_proxy}");
        }
    }
}
