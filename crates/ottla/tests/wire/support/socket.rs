//! Bytes on a socket, for what a well-behaved client would never send.

use std::io::ErrorKind;

use ottla_protocol::{Request, decode_response};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::*;

pub const CORRELATION_ID: i32 = 0x0102_0304;

pub struct Socket(TcpStream);

impl Socket {
    pub async fn connect(address: &str) -> Self {
        let stream = TcpStream::connect(address).await.unwrap();
        stream.set_nodelay(true).unwrap();
        Self(stream)
    }

    /// The broker may close the connection before all is sent. The next read shows that.
    pub async fn send(&mut self, bytes: &[u8]) {
        let sent = timeout(PATIENCE, self.0.write_all(bytes)).await.expect("nobody reads");
        if let Err(error) = sent {
            assert!(is_closure(error.kind()), "{error}");
        }
    }

    /// The next frame, or `None` once the broker has closed the connection.
    pub async fn receive(&mut self) -> Option<Bytes> {
        let frame = async {
            let mut frame = vec![0; self.0.read_u32().await? as usize];
            self.0.read_exact(&mut frame).await.map(|_| frame)
        };
        match timeout(PATIENCE, frame).await.expect("neither answered nor closed") {
            Ok(frame) => Some(frame.into()),
            Err(error) if is_closure(error.kind()) => None,
            Err(error) => panic!("{error}"),
        }
    }

    pub async fn reply<R: Request>(&mut self, version: i16) -> R::Response {
        let mut frame = self.receive().await.expect("closed instead of answered");
        let (correlation_id, response) = decode_response::<R>(&mut frame, version).unwrap();
        assert_eq!((correlation_id, frame), (CORRELATION_ID, Bytes::new()));
        response
    }

    pub async fn ask<R: Request>(&mut self, version: i16, request: &R) -> R::Response {
        self.send(&framed(&encoded(version, request))).await;
        self.reply::<R>(version).await
    }
}

fn is_closure(kind: ErrorKind) -> bool {
    matches!(kind, ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe)
}

pub fn framed(content: &[u8]) -> Vec<u8> {
    [&(content.len() as u32).to_be_bytes(), content].concat()
}

/// A request header, up to where a flexible one has its tags.
pub fn header(api_key: i16, version: i16, client_id: Option<&str>) -> Vec<u8> {
    let length = client_id.map_or(-1, |id| id.len() as i16);
    let start = [api_key.to_be_bytes(), version.to_be_bytes()].concat();
    let id = client_id.unwrap_or_default().as_bytes();
    [&start[..], &CORRELATION_ID.to_be_bytes(), &length.to_be_bytes(), id].concat()
}

/// A header and a body, without the length of their frame.
pub fn encoded<R: Request>(version: i16, request: &R) -> Vec<u8> {
    encoded_from(Some("wire"), version, request)
}

pub fn encoded_from<R: Request>(client_id: Option<&str>, version: i16, request: &R) -> Vec<u8> {
    let mut bytes = header(R::KEY, version, client_id);
    if R::header_version(version) >= 2 {
        bytes.push(0);
    }
    request.encode(&mut bytes, version).unwrap();
    bytes
}
