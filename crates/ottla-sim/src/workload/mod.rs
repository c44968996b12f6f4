//! Clients that behave as real ones do, and tell the ledger all that they learn.

mod admin;
mod consumer;
mod member;
mod offsets;
mod producer;

use std::cell::{RefCell, RefMut};
use std::rc::Rc;
use std::time::Duration;

use ottla_client::{Connection, ConnectionOptions, Error, Platform, Request, ResponseError};
use rand::Rng;
use rand::SeedableRng;
use rand::distr::uniform::{SampleRange, SampleUniform};
use rand::rngs::SmallRng;

pub use consumer::Consumer;
pub use member::{Member, Protocol, SHORT_GROUP_TIMERS, Topic};
pub use offsets::Claim;
pub use producer::{Acks, Producer};

use crate::host::Machine;
use crate::network::SimNetwork;
use crate::{Invariant, Ledger, Violation};

/// A client of one node, which connects again whenever it has to.
pub struct Client {
    platform: Platform,
    network: SimNetwork,
    address: String,
    connection: Option<Connection>,
    random: SmallRng,
    ledger: Rc<RefCell<Ledger>>,
}

impl Client {
    pub(crate) fn new(machine: &Machine, address: String, ledger: Rc<RefCell<Ledger>>) -> Self {
        let (platform, network) = (machine.platform(), machine.network.clone());
        let random = SmallRng::seed_from_u64(platform.random.next_u64());
        Self { platform, network, address, connection: None, random, ledger }
    }

    /// Another client on the same machine, with a connection of its own.
    pub fn another(&mut self) -> Self {
        Self {
            platform: self.platform.clone(),
            network: self.network.clone(),
            address: self.address.clone(),
            connection: None,
            random: SmallRng::from_rng(&mut self.random),
            ledger: self.ledger.clone(),
        }
    }

    /// Makes this share of its machine's writes to sockets break their connection.
    pub fn break_connections(&self, rate: f64) {
        self.network.set_break_rate(rate);
    }

    pub fn pick<T: SampleUniform>(&mut self, range: impl SampleRange<T>) -> T {
        self.random.random_range(range)
    }

    /// Waits for up to `millis`.
    pub async fn pause(&mut self, millis: u64) {
        tokio::time::sleep(Duration::from_millis(self.pick(0..=millis))).await;
    }

    async fn connection(&mut self) -> Connection {
        loop {
            if let Some(open) = self.connection.as_ref().filter(|open| !open.is_closed()) {
                return open.clone();
            }
            let patience = Duration::from_secs(2);
            let options = ConnectionOptions {
                connect_timeout: patience,
                request_timeout: patience,
                ..ConnectionOptions::default()
            };
            self.connection = Connection::open(&self.platform, &self.address, options).await.ok();
            if self.connection.is_none() {
                self.back_off().await;
            }
        }
    }

    /// Sends `request` until it is answered, so it may be carried out more than once.
    async fn ask<R: Request + 'static>(&mut self, request: &R) -> R::Response {
        loop {
            if let Some(response) = answered(self.connection().await.send(request).await) {
                return response;
            }
            self.back_off().await;
        }
    }

    /// Backs off after an error that a real client would retry.
    async fn bear(&mut self, error: ResponseError, api: &str) -> Result<(), Violation> {
        if !error.is_retriable() || error == ResponseError::CorruptMessage {
            return Invariant::RefusalsAreRetriable.broken(format!("{api} got {error:?}"));
        }
        self.back_off().await;
        Ok(())
    }

    async fn back_off(&mut self) {
        self.pause(40).await;
    }

    fn ledger(&self) -> RefMut<'_, Ledger> {
        self.ledger.borrow_mut()
    }
}

/// The response, or `None` if the connection ended first.
fn answered<T>(outcome: Result<T, Error>) -> Option<T> {
    match outcome {
        Ok(response) => Some(response),
        Err(Error::Closed { .. }) => None,
        Err(error) => panic!("the client and the node do not understand each other: {error}"),
    }
}
