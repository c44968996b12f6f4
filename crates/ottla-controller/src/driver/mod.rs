//! The one task that changes metadata. It decides the requests that are waiting one after another,
//! commits all their records as one entry, and only then answers and looks at the queue again.

mod request;

use std::sync::Arc;

use ottla_metadata::{FormatLevel, Image, Record};
use ottla_platform::{Platform, Random};
use tokio::sync::{mpsc, watch};

use self::request::Request;
pub use self::request::request;
use crate::raft::{Change, Quorum, QuorumError};
use crate::{ControllerError, Failure, Options, StartError};

const MAX_REQUESTS_PER_ENTRY: usize = 256;

pub enum Message {
    Request(Box<dyn Request>),
    Stop,
}

pub struct Driver {
    platform: Platform,
    quorum: Quorum,
}

impl Driver {
    pub async fn start(platform: Platform, options: &Options) -> Result<Self, StartError> {
        let quorum = Quorum::open(&platform, options).await?;
        match join_cluster(&quorum, options).await {
            Ok(()) => Ok(Self { platform, quorum }),
            Err(error) => {
                quorum.close().await;
                Err(error)
            }
        }
    }

    pub fn images(&self) -> watch::Receiver<Arc<Image>> {
        self.quorum.images()
    }

    pub async fn run(self, messages: mpsc::Receiver<Message>) -> Result<(), Failure> {
        let outcome = tokio::select! {
            biased;
            failure = self.quorum.maintain() => Err(failure),
            outcome = self.serve(messages) => outcome,
        };
        self.quorum.close().await;
        outcome
    }

    async fn serve(&self, mut queue: mpsc::Receiver<Message>) -> Result<(), Failure> {
        let mut messages = Vec::new();
        while queue.recv_many(&mut messages, MAX_REQUESTS_PER_ENTRY).await > 0 {
            let mut requests = Vec::new();
            for message in messages.drain(..) {
                match message {
                    Message::Request(request) => requests.push(request),
                    Message::Stop => queue.close(),
                }
            }
            match self.carry_out(requests).await {
                Ok(()) | Err(QuorumError::NotLeader) => {}
                Err(QuorumError::Failed(failure)) => return Err(failure),
            }
        }
        Ok(())
    }

    async fn carry_out(&self, mut requests: Vec<Box<dyn Request>>) -> Result<(), QuorumError> {
        while !requests.is_empty() {
            let (term, image) = self.quorum.lead().await?;
            let (mut version, random) = (image.version, self.platform.random.clone());
            let decide = move || Batch::decide(requests, Arc::unwrap_or_clone(image), &*random);
            let batch = self.platform.blocking(decide).await;
            if let Some(change) = &batch.change {
                if batch.grows() && !self.quorum.make_room_for(change).await? {
                    // The others may have been decided on top of what is now refused.
                    requests = batch.refuse_growth();
                    continue;
                }
                version = self.quorum.commit(term, change.clone()).await?;
            }
            batch.requests.into_iter().for_each(|decided| decided.request.answer(Ok(version)));
            break;
        }
        Ok(())
    }
}

/// Catches up with the log, and checks or writes the cluster's first records.
async fn join_cluster(quorum: &Quorum, options: &Options) -> Result<(), StartError> {
    quorum.elect_alone().await?;
    let (term, image) = quorum.lead().await.map_err(Failure::from)?;
    let (directory, expected) = (options.directory.clone(), options.cluster_id.clone());
    match image.cluster_id() {
        "" if options.first_start => {
            let records = [Record::ClusterId(expected), Record::FormatLevel(FormatLevel::LATEST)];
            let change = Change::new(FormatLevel::LATEST, &records);
            quorum.commit(term, change).await.map_err(Failure::from)?;
            Ok(())
        }
        "" => Err(StartError::NoMetadata { directory }),
        found if found == expected => Ok(()),
        found => Err(StartError::OtherCluster { directory, found: found.into(), expected }),
    }
}

/// Requests that share one entry, and so one wait for the disk.
struct Batch {
    requests: Vec<Decided>,
    change: Option<Change>,
}

struct Decided {
    request: Box<dyn Request>,
    /// Whether it makes snapshots larger. The others live on the space that was taken ahead.
    grows: bool,
}

impl Batch {
    fn decide(requests: Vec<Box<dyn Request>>, mut image: Image, random: &dyn Random) -> Self {
        let mut records = Vec::new();
        let decide = |mut request: Box<dyn Request>| {
            let mut grows = false;
            for record in request.decide(&image, random.next_u64()) {
                // The next request must see it. And if it does not fit, the panic comes now:
                // once it was committed, it would come at every start.
                image.apply(&record);
                grows |= matches!(record, Record::CreateTopic(_) | Record::AddPartitions { .. });
                records.push(record);
            }
            Decided { request, grows }
        };
        let requests = requests.into_iter().map(decide).collect();
        let change = (!records.is_empty()).then(|| Change::new(image.format_level(), &records));
        Self { requests, change }
    }

    fn grows(&self) -> bool {
        self.requests.iter().any(|decided| decided.grows)
    }

    /// Returns the requests that are left.
    fn refuse_growth(mut self) -> Vec<Box<dyn Request>> {
        for refused in self.requests.extract_if(.., |decided| decided.grows) {
            refused.request.answer(Err(ControllerError::DiskFull));
        }
        self.requests.into_iter().map(|decided| decided.request).collect()
    }
}
