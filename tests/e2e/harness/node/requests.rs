//! HTTP requests to the node's pods and Services.

use std::io::{self, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use serde_json::Value;

use crate::harness::{Cluster, Kind};

/// The head and the body of the reply, if that is a 200.
pub fn get(address: SocketAddr, path: &str) -> Option<(String, String)> {
    // A Service with no endpoint does not always refuse at once.
    let mut stream = TcpStream::connect_timeout(&address, Duration::from_secs(3)).ok()?;
    stream.set_read_timeout(Some(Duration::from_secs(20))).ok()?;
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).ok()?;
    let reply = io::read_to_string(stream).ok()?;
    let (head, body) = reply.split_once("\r\n\r\n")?;
    (head.split(' ').nth(1) == Some("200")).then(|| (head.into(), body.into()))
}

pub fn pod_address(pod: &Value) -> Option<SocketAddr> {
    Some(SocketAddr::new(pod["status"]["podIP"].as_str()?.parse().ok()?, 8080))
}

#[track_caller]
pub fn service_address(namespace: &Cluster, name: &str) -> SocketAddr {
    let service = namespace.get(Kind::Service, name);
    SocketAddr::new(service["spec"]["clusterIP"].as_str().unwrap().parse().unwrap(), 80)
}
