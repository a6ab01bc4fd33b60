//! Writes straight to the sandbox's etcd, as a restore does.
//!
//! An API server gives each object that it creates a new UID, generation, creation time and set of
//! field managers. An upgrade changes none of these, so its objects cannot go in through the API.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;

use k8s_openapi::ByteString;
use serde_json::{Value, json};

use super::{name_of, sandbox};

/// An API server reads JSON from etcd for every kind.
pub fn put(cluster: &str, object: &Value) {
    call("put", json!({"key": bytes(key_of(cluster, object)), "value": bytes(object.to_string())}));
}

/// Removes these namespaces and all that they hold, with no finalizer or controller in the way.
pub fn remove_namespaces(cluster: &str, namespaces: &[&str]) {
    // `0` is the character after `/`.
    let (first, end) = (bytes(format!("/{cluster}/")), bytes(format!("/{cluster}0")));
    let found = call("range", json!({"key": first, "range_end": end, "keys_only": true}));
    let keys = found["kvs"].as_array().unwrap().iter().map(|it| {
        String::from_utf8(serde_json::from_value::<ByteString>(it["key"].clone()).unwrap().0).unwrap()
    });
    let (mut doomed, contents): (Vec<_>, Vec<_>) =
        keys.partition(|key| key.starts_with(&format!("/{cluster}/namespaces/")));
    // The namespaces go first, so that no controller can put anything back.
    doomed.retain(|key| namespaces.contains(&key.rsplit('/').next().unwrap()));
    doomed.extend(contents.into_iter().filter(|key| namespaces.contains(&key.rsplit('/').nth(1).unwrap())));
    for key in doomed {
        call("deleterange", json!({"key": bytes(key)}));
    }
}

fn key_of(cluster: &str, object: &Value) -> String {
    let plural = format!("{}s", object["kind"].as_str().unwrap().to_lowercase());
    let resource = match object["apiVersion"].as_str().unwrap().split_once('/') {
        Some((group @ ("baton.dev" | "gateway.networking.k8s.io"), _)) => format!("{group}/{plural}"),
        _ if plural == "services" => "services/specs".into(),
        _ => plural,
    };
    match object["metadata"]["namespace"].as_str() {
        Some(namespace) => format!("/{cluster}/{resource}/{namespace}/{}", name_of(object)),
        None => format!("/{cluster}/{resource}/{}", name_of(object)),
    }
}

fn bytes(text: String) -> ByteString {
    ByteString(text.into_bytes())
}

fn call(verb: &str, body: Value) -> Value {
    // The folder's own path may be too long for a socket's address.
    let folder = File::open(sandbox().scratch()).unwrap();
    let mut stream = UnixStream::connect(format!("/proc/self/fd/{}/etcd:0", folder.as_raw_fd())).unwrap();
    let body = body.to_string();
    let request = format!("POST /v3/kv/{verb} HTTP/1.0\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    stream.write_all(request.as_bytes()).unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    assert!(reply.starts_with("HTTP/1.0 200"), "etcd refused a {verb}: {reply}");
    serde_json::from_str(reply.split_once("\r\n\r\n").unwrap().1).unwrap()
}
