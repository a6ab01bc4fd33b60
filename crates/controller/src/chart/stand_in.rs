//! The API server that Helm renders against, on loopback, for the length of one run.
//!
//! Without a server, Helm adds a built-in list to `.Capabilities`, removed APIs included, and `lookup`
//! finds nothing. A member's own server would let a chart read whatever Baton's account can.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::{Json, Router};
use baton_core::bundle::Content;
use baton_core::model::{ObjectId, hex};
use http::StatusCode;
use http::header::ACCEPT;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::Capabilities;

pub struct StandIn {
    version: String,
    /// By `apiVersion`. A kind is its own resource name, since Helm takes that from discovery.
    kinds: BTreeMap<String, BTreeSet<String>>,
    namespace: String,
    objects: Vec<Value>,
}

impl StandIn {
    /// It has the ConfigMaps and Secrets among `manifests`.
    pub fn new(capabilities: &Capabilities, namespace: &str, manifests: &[Value]) -> Self {
        let mut kinds = BTreeMap::<_, BTreeSet<_>>::new();
        for (api_version, kind) in capabilities.entries() {
            kinds.entry(api_version.to_owned()).or_default().extend(kind.map(String::from));
        }
        let stored = manifests.iter().filter_map(|manifest| {
            // An empty one is for a program to fill, and a chart that finds it expects its keys.
            let content = Content::read(&ObjectId::of(manifest)?, manifest).filter(|it| it.size() > 0)?;
            let mut object = content.manifest(manifest["metadata"].clone());
            object["metadata"]["namespace"] = namespace.into();
            Some(object)
        });
        let (version, objects) = (capabilities.version.clone(), stored.collect());
        Self { version, kinds, namespace: namespace.into(), objects }
    }

    /// Gives a kubeconfig, and the future that serves it.
    pub async fn listen(self) -> io::Result<(Value, impl Future<Output = io::Result<()>>)> {
        // Other users of the machine can connect too, and client-go sends no token without TLS.
        let mut secret = [0; 16];
        getrandom::fill(&mut secret).map_err(|error| io::Error::other(error.to_string()))?;
        let root = format!("/{}", hex(&secret));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let kubeconfig = json!({
            "current-context": "baton",
            "contexts": [{"name": "baton", "context": {"cluster": "baton"}}],
            "clusters": [{"name": "baton", "cluster": {"server": format!("http://{}{root}", listener.local_addr()?)}}],
        });
        let handler = async |State(server): State<Arc<Self>>, request: Request| {
            let accepts = request.headers().get(ACCEPT).and_then(|it| it.to_str().ok());
            let is_discovery = accepts.is_some_and(|it| it.contains("apidiscovery.k8s.io"));
            server.answer(request.uri().path(), is_discovery).map(Json).ok_or(StatusCode::NOT_FOUND)
        };
        let routes = Router::new().nest(&root, Router::new().fallback(handler).with_state(Arc::new(self)));
        Ok((kubeconfig, axum::serve(listener, routes).into_future()))
    }

    fn answer(&self, path: &str, is_discovery: bool) -> Option<Value> {
        match Vec::from_iter(path.split('/').skip(1))[..] {
            ["version"] => {
                let mut numbers = self.version.trim_start_matches('v').split('.');
                Some(json!({"gitVersion": self.version, "major": numbers.next(), "minor": numbers.next()}))
            }
            // A `lookup` of a kind that is not served asks for this path too.
            ["api"] => is_discovery.then(|| json!({"versions": ["v1"]})),
            ["apis"] => Some(self.groups()),
            ["api", "v1"] => Some(self.resources("v1")),
            ["apis", group, version] => Some(self.resources(&format!("{group}/{version}"))),
            ["api", "v1", "namespaces", namespace, kind, name] if namespace == self.namespace => {
                self.objects_of(kind).find(|it| it["metadata"]["name"] == name).cloned()
            }
            ["api", "v1", "namespaces", namespace, kind] if namespace == self.namespace => {
                let items = Vec::from_iter(self.objects_of(kind));
                (!items.is_empty())
                    .then(|| json!({"apiVersion": "v1", "kind": format!("{kind}List"), "items": items}))
            }
            _ => None,
        }
    }

    fn groups(&self) -> Value {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (group, version) in self.kinds.keys().filter_map(|it| it.split_once('/')) {
            let version = json!({"groupVersion": format!("{group}/{version}"), "version": version});
            groups.entry(group).or_default().push(version);
        }
        let groups = groups.into_iter().map(|(name, versions)| json!({"name": name, "versions": versions}));
        json!({"groups": Vec::from_iter(groups)})
    }

    /// Empty for an API that is not served, as a 404 would make `lookup` fail.
    fn resources(&self, api_version: &str) -> Value {
        let kinds = self.kinds.get(api_version).into_iter().flatten();
        let resources = kinds.map(|kind| json!({"name": kind, "kind": kind, "namespaced": true}));
        json!({"groupVersion": api_version, "resources": Vec::from_iter(resources)})
    }

    fn objects_of(&self, resource: &str) -> impl Iterator<Item = &Value> {
        let is_of =
            move |it: &&Value| it["kind"].as_str().is_some_and(|it| it.eq_ignore_ascii_case(resource));
        self.objects.iter().filter(is_of)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[tokio::test]
    async fn a_secret_is_found_as_stored_and_only_at_the_address_in_the_kubeconfig() {
        let secret = |name, data| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data});
        let manifests = [secret("db", json!({"key": "hunter2"})), secret("empty", json!({}))];
        let stand_in = StandIn::new(&Capabilities::assumed(&[]), "shop", &manifests);
        let (kubeconfig, server) = stand_in.listen().await.unwrap();
        tokio::spawn(server);
        let url = kubeconfig["clusters"][0]["cluster"]["server"].as_str().unwrap();
        let (address, root) = url.trim_start_matches("http://").split_once('/').unwrap();
        for (root, path, expected) in [
            (root, "shop/secret/db", r#""data":{"key":"aHVudGVyMg=="}"#),
            (root, "shop/secret", "aHVudGVyMg=="),
            (root, "shop/secret/empty", "404 Not Found"),
            (root, "shop/configmap/db", "404 Not Found"),
            (root, "other/secret/db", "404 Not Found"),
            ("other", "shop/secret/db", "404 Not Found"),
        ] {
            let mut stream = tokio::net::TcpStream::connect(address).await.unwrap();
            let request = format!("GET /{root}/api/v1/namespaces/{path} HTTP/1.0\r\n\r\n");
            stream.write_all(request.as_bytes()).await.unwrap();
            let mut reply = String::new();
            stream.read_to_string(&mut reply).await.unwrap();
            assert!(reply.contains(expected), "{path}: {reply}");
        }
    }
}
