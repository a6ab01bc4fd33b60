//! A forward proxy on loopback that speaks HTTP CONNECT and SOCKS5, and leads to one API server of the sandbox.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, ensure};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, JoinSet};

use super::fleet::RUNTIME;
use super::{block_on, member};

const SOCKS5: u8 = 5;
/// `me:p@ss`
const AUTHORIZATION: &str = "Basic bWU6cEBzcw==";

pub struct Tunnel {
    pub address: SocketAddr,
    connections: Arc<AtomicUsize>,
    server: JoinHandle<()>,
}

impl Tunnel {
    pub fn to(cluster: &str) -> Self {
        let kubeconfig: Value = serde_saphyr::from_str(&member(cluster).kubeconfig().unwrap()).unwrap();
        let url: http::Uri =
            kubeconfig["clusters"][0]["cluster"]["server"].as_str().unwrap().parse().unwrap();
        let port = url.port_u16().unwrap();
        let listener = block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (address, connections) = (listener.local_addr().unwrap(), Arc::<AtomicUsize>::default());
        let counter = connections.clone();
        let server = RUNTIME.spawn(async move {
            let mut open = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                open.spawn(relay(BufReader::new(stream), port, counter.clone()));
            }
        });
        Self { address, connections, server }
    }

    /// With the user and the password that it asks for.
    pub fn http_url(&self) -> String {
        format!("http://me:p%40ss@{}", self.address)
    }

    /// How many it has passed on.
    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::Relaxed)
    }
}

impl Drop for Tunnel {
    fn drop(&mut self) {
        self.server.abort();
    }
}

/// It dials `port` on loopback, whatever the host that it is asked for.
async fn relay(mut client: BufReader<TcpStream>, port: u16, connections: Arc<AtomicUsize>) -> Result<()> {
    if client.fill_buf().await?.first() == Some(&SOCKS5) {
        let [_, methods] = client.read_u16().await?.to_be_bytes();
        client.read_exact(&mut vec![0; methods.into()]).await?;
        client.write_all(&[SOCKS5, 0]).await?;
        // To connect to an IPv4 address.
        ensure!(client.read_u32().await?.to_be_bytes() == [SOCKS5, 1, 0, 1]);
        client.read_u32().await?;
        ensure!(client.read_u16().await? == port);
        client.write_all(&[SOCKS5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
    } else {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") && client.read_line(&mut head).await? > 0 {}
        ensure!(head.starts_with("CONNECT ") && head.contains(&format!(":{port} ")));
        if !head.contains(AUTHORIZATION) {
            return Ok(client.write_all(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n").await?);
        }
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    }
    connections.fetch_add(1, Ordering::Relaxed);
    let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
    tokio::io::copy_bidirectional(&mut client, &mut server).await?;
    Ok(())
}
