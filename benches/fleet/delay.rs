//! A TCP proxy on loopback that holds each byte back, as distance does. It limits no bandwidth.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc::unbounded_channel;
use tokio::time::{Instant, sleep, sleep_until};

/// Gives its own address. It runs until the benchmark ends.
pub async fn start(server: SocketAddr, round_trip: Duration) -> Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(connect(client, server, round_trip));
        }
    });
    Ok(address)
}

async fn connect(client: TcpStream, server: SocketAddr, round_trip: Duration) -> Result<((), ())> {
    // TCP's handshake.
    sleep(round_trip).await;
    let server = TcpStream::connect(server).await?;
    [&client, &server].into_iter().try_for_each(|it| it.set_nodelay(true))?;
    let ((from_client, to_client), (from_server, to_server)) = (client.into_split(), server.into_split());
    tokio::try_join!(
        forward(from_client, to_server, round_trip / 2),
        forward(from_server, to_client, round_trip / 2)
    )
}

async fn forward(mut from: OwnedReadHalf, mut to: OwnedWriteHalf, delay: Duration) -> Result<()> {
    let (sent, mut under_way) = unbounded_channel();
    let read = async move {
        loop {
            let mut bytes = Vec::with_capacity(16 << 10);
            if from.read_buf(&mut bytes).await? == 0 {
                return anyhow::Ok(());
            }
            sent.send((Instant::now() + delay, bytes))?;
        }
    };
    let write = async {
        while let Some((due, bytes)) = under_way.recv().await {
            sleep_until(due).await;
            to.write_all(&bytes).await?;
        }
        Ok(to.shutdown().await?)
    };
    tokio::try_join!(read, write).map(drop)
}
