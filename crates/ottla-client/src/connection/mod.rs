//! One connection to one broker.

mod dial;
mod pipeline;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use ottla_protocol::{Message, decode_response};

use crate::messages::ApiVersionsRequest;
use crate::{ApiKey, Error, Platform, Request, ResponseError, StrBytes, VersionRange};
use pipeline::{Awaits, Pipeline};

/// How a [`Connection`] introduces itself, and how long it waits.
#[derive(Clone, Debug)]
pub struct ConnectionOptions {
    /// The name in each request's header, which brokers use in logs and quotas. By default
    /// `ottla`.
    pub client_id: Option<String>,
    /// How long looking up the host, and then each of its addresses, may take. By default 10 s.
    pub connect_timeout: Duration,
    /// How long a request may go unanswered before the connection is given up. Keep it above the
    /// longest wait that you ask the broker for. By default 30 s.
    pub request_timeout: Duration,
    /// The longest response that is accepted. By default 256 MiB.
    pub max_response_bytes: usize,
}

impl Default for ConnectionOptions {
    fn default() -> Self {
        Self {
            client_id: Some("ottla".to_owned()),
            connect_timeout: Duration::from_secs(10),
            request_timeout: Duration::from_secs(30),
            max_response_bytes: 256 << 20,
        }
    }
}

/// A pipelined connection to one broker. Clones share it.
///
/// A request is queued when the method that sends it is called, not when its future is first
/// polled. Requests thus go out in the order of the calls, without waiting for earlier responses,
/// and dropping a future does not take its request back. The caller decides how many are in
/// flight.
///
/// The connection closes once all of its clones and futures are gone. It never reconnects.
#[derive(Clone)]
pub struct Connection {
    pipeline: Arc<Pipeline>,
    versions: Arc<BTreeMap<i16, VersionRange>>,
}

impl Connection {
    /// Connects to `address`, such as `localhost:9092` or `[::1]:9092`, and asks the broker which
    /// versions it speaks. It needs a tokio runtime.
    pub async fn open(
        platform: &Platform,
        address: &str,
        options: ConnectionOptions,
    ) -> Result<Self, Error> {
        let stream = dial::dial(&*platform.network, address, options.connect_timeout).await?;
        let pipeline = Pipeline::start(stream, address, &options);
        let mut connection = Self { pipeline: Arc::new(pipeline), versions: Arc::default() };
        connection.versions = Arc::new(connection.negotiate().await?);
        Ok(connection)
    }

    async fn negotiate(&self) -> Result<BTreeMap<i16, VersionRange>, Error> {
        let request = ApiVersionsRequest::default()
            .with_client_software_name(StrBytes::from_static_str(env!("CARGO_PKG_NAME")))
            .with_client_software_version(StrBytes::from_static_str(env!("CARGO_PKG_VERSION")));
        let mut version = ApiVersionsRequest::VERSIONS.max;
        loop {
            let response = self.send_at(version, &request).await?;
            let ranges = response.api_keys.iter().map(|api| {
                (api.api_key, VersionRange { min: api.min_version, max: api.max_version })
            });
            let versions: BTreeMap<_, _> = ranges.collect();
            match ResponseError::try_from_code(response.error_code) {
                None => return Ok(versions),
                // The refusal names the versions to try instead, except on brokers before 2.4.
                Some(ResponseError::UnsupportedVersion) if version > 0 => {
                    let theirs = versions.get(&ApiVersionsRequest::KEY);
                    version = theirs.map_or(0, |theirs| theirs.max.clamp(0, version - 1));
                }
                Some(error) => return Err(Error::Negotiation(error)),
            }
        }
    }

    /// Sends `request` in the [highest version that both ends know](Self::version_for).
    ///
    /// Which fields count depends on that version: Produce and Fetch name a topic by its id from
    /// version 13, for example, and by its name before.
    pub fn send<R: Request + 'static>(
        &self,
        request: &R,
    ) -> impl Future<Output = Result<R::Response, Error>> + Send + use<R> {
        let sent = self.version_for::<R>().map(|version| self.send_at(version, request));
        async move { sent?.await }
    }

    /// Sends `request` in `version`, whether the broker advertises that or not.
    pub fn send_at<R: Request + 'static>(
        &self,
        version: i16,
        request: &R,
    ) -> impl Future<Output = Result<R::Response, Error>> + Send + use<R> {
        let frame = self.push(version, request, Awaits::Response);
        async move { Ok(decode_response::<R>(&mut frame.await?, version)?.1) }
    }

    /// Sends a request that the broker does not answer: a Produce with `acks` 0. The future is
    /// ready once the request has been written.
    pub fn send_without_reply<R: Request + 'static>(
        &self,
        version: i16,
        request: &R,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<R> {
        let written = self.push(version, request, Awaits::Write);
        async move { written.await.map(drop) }
    }

    fn push<R: Request + 'static>(
        &self,
        version: i16,
        request: &R,
        awaits: Awaits,
    ) -> impl Future<Output = Result<Bytes, Error>> + Send + use<R> {
        let pipeline = self.pipeline.clone();
        let outcome = pipeline.push(request, version, awaits);
        async move {
            match outcome?.await {
                Ok(frame) => Ok(frame),
                Err(_) => Err(pipeline.ended().await),
            }
        }
    }

    /// The highest version of `R` that both ends know.
    pub fn version_for<R: Request>(&self) -> Result<i16, Error> {
        let common = self.versions.get(&R::KEY).map(|theirs| theirs.intersect(&R::VERSIONS));
        common.filter(|common| !common.is_empty()).map(|common| common.max).ok_or_else(|| {
            let api = ApiKey::try_from(R::KEY)
                .map_or_else(|()| format!("API {}", R::KEY), |api| format!("{api:?}"));
            Error::Unsupported { api, ours: R::VERSIONS }
        })
    }

    /// The versions of `api` that the broker advertises, if it has that API.
    pub fn broker_versions(&self, api: ApiKey) -> Option<VersionRange> {
        self.versions.get(&(api as i16)).copied()
    }

    /// All that the broker advertises, by API key. It may have keys that we do not know.
    pub fn advertised(&self) -> &BTreeMap<i16, VersionRange> {
        &self.versions
    }

    /// The address that it was opened with.
    pub fn address(&self) -> &str {
        self.pipeline.address()
    }

    /// Whether the connection has ended, so that every request fails.
    pub fn is_closed(&self) -> bool {
        self.pipeline.has_ended()
    }

    /// Waits for the connection to end, and returns the [`Error::Closed`] that says why.
    pub async fn closed(&self) -> Error {
        self.pipeline.ended().await
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").field("address", &self.address()).finish_non_exhaustive()
    }
}
