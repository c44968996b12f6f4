//! Framing: what comes out, and what it costs in reads and memory.

use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::{Buf, Bytes};
use futures_util::FutureExt;
use futures_util::future::join_all;
use ottla_platform::MemoryBudget;
use ottla_protocol::{FrameError, FrameLimits, FrameMemory, FrameReader};
use rand::rngs::StdRng;
use rand::{Rng, RngCore, SeedableRng};
use tokio::io::{AsyncRead, AsyncWriteExt, ReadBuf};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
const LIMITS: FrameLimits = FrameLimits { max_len: 100 * MIB, timeout: Duration::from_secs(30) };

/// The bytes that have come from a peer, and where each read put them.
#[derive(Default)]
struct Socket {
    arrived: VecDeque<Bytes>,
    closed: bool,
    reads: Vec<(*const u8, usize)>,
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        target: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Some(mut bytes) = self.arrived.pop_front() else {
            return if self.closed { Poll::Ready(Ok(())) } else { Poll::Pending };
        };
        let len = bytes.len().min(target.remaining());
        target.put_slice(&bytes.split_to(len));
        self.reads.push((target.filled().as_ptr(), len));
        if bytes.has_remaining() {
            self.arrived.push_front(bytes);
        }
        Poll::Ready(Ok(()))
    }
}

struct Node {
    budget: MemoryBudget,
    memory: FrameMemory,
    limit: usize,
}

impl Node {
    fn with_memory(limit: usize) -> Self {
        let budget = MemoryBudget::new(limit);
        Self { memory: FrameMemory::reserve(&budget), budget, limit }
    }

    fn receive(&self, bytes: impl Into<Bytes>) -> Peer {
        let bytes = Some(bytes.into()).filter(|bytes| !bytes.is_empty());
        let socket = Socket { arrived: bytes.into_iter().collect(), ..Socket::default() };
        Peer { reader: FrameReader::new(self.memory.clone(), LIMITS), socket }
    }

    /// Peers that each declare `len` bytes, send `sent` of them, and fall silent.
    fn stalled_peers(&self, count: usize, len: usize, sent: usize) -> Vec<Peer> {
        let bytes = Bytes::from([&(len as i32).to_be_bytes()[..], &vec![0; sent]].concat());
        let mut peers: Vec<_> = (0..count).map(|_| self.receive(bytes.clone())).collect();
        assert!(peers.iter_mut().all(|peer| peer.poll().is_none()));
        peers
    }

    fn held(&self) -> usize {
        self.limit - self.budget.spare()
    }
}

struct Peer {
    reader: FrameReader,
    socket: Socket,
}

impl Peer {
    async fn next(&mut self) -> Result<Option<Bytes>, FrameError> {
        self.reader.next(&mut self.socket).await
    }

    /// The next frame if it needs no wait. Otherwise the read is cancelled.
    fn poll(&mut self) -> Option<Bytes> {
        tokio::task::unconstrained(self.next()).now_or_never().map(|next| next.unwrap().unwrap())
    }
}

fn framed(body: &[u8]) -> Vec<u8> {
    [&(body.len() as i32).to_be_bytes(), body].concat()
}

#[tokio::test(start_paused = true)]
async fn frames_survive_any_cuts_cancellations_and_budget() {
    for seed in 0..60 {
        let mut random = StdRng::seed_from_u64(seed);
        let node = Node::with_memory([0, 40 * KIB, 2 * MIB, 64 * MIB][seed as usize % 4]);
        let mut some_len = || random.random_range(0..1 << 18) >> random.random_range(0..19);
        let mut bodies: Vec<_> = (0..12).map(|_| vec![0; some_len()]).collect();
        let cuts: Vec<usize> = (0..50).map(|_| 1 + some_len()).collect();
        bodies.iter_mut().for_each(|body| random.fill_bytes(body));

        let mut wire =
            Bytes::from(bodies.iter().map(|body| framed(body)).collect::<Vec<_>>().concat());
        let mut cuts = cuts.into_iter().cycle();
        let mut peer = node.receive("");
        for body in &bodies {
            let frame = loop {
                match peer.poll() {
                    Some(frame) => break frame,
                    None => assert!(!wire.is_empty(), "seed {seed} is stuck"),
                }
                peer.socket.arrived.push_back(wire.split_to(wire.len().min(cuts.next().unwrap())));
            };
            assert!(frame == body[..], "seed {seed}");
        }
        peer.socket.closed = true;
        assert!(peer.next().await.unwrap().is_none());
        assert_eq!(node.held(), 0);
    }
}

#[tokio::test]
async fn one_read_takes_in_many_frames_and_one_that_lingers_pins_little() {
    let node = Node::with_memory(64 * MIB);
    let mut peer = node.receive(framed(&[7; 150]).repeat(200));
    let lingering = peer.poll().unwrap();
    assert_eq!(std::iter::from_fn(|| peer.poll()).count(), 199);
    assert_eq!((peer.socket.reads.len(), node.held()), (1, 150));

    drop(lingering);
    assert_eq!(node.held(), 0);
}

#[tokio::test(start_paused = true)]
async fn an_idle_connection_holds_nothing_and_has_no_deadline() {
    let node = Node::with_memory(64 * MIB);
    let mut peer = node.receive("");
    tokio::select! {
        biased;
        next = peer.next() => panic!("{next:?}"),
        () = async {
            tokio::time::sleep(10 * LIMITS.timeout).await;
            assert_eq!(node.held(), 0);
        } => {}
    }
}

#[tokio::test]
async fn big_frames_are_read_straight_into_one_reused_buffer() {
    let node = Node::with_memory(64 * MIB);
    let mut peer = node.receive(framed(&vec![7; MIB]).repeat(2));
    let first = peer.poll().unwrap().as_ptr();
    peer.socket.reads.clear();

    let second = peer.poll().unwrap();
    assert_eq!(second.as_ptr(), first);
    let [(_, copied), direct] = peer.socket.reads[..] else { panic!("not two reads") };
    assert!(copied < KIB);
    assert_eq!(direct, (second[copied - 4..].as_ptr(), MIB - (copied - 4)));
}

#[tokio::test]
async fn an_impossible_length_is_refused_at_once() {
    let node = Node::with_memory(64 * MIB);
    for len in [-1, i32::MIN, LIMITS.max_len as i32 + 1, i32::MAX] {
        let next = node.receive(len.to_be_bytes().to_vec()).next().now_or_never().unwrap();
        assert!(matches!(next, Err(FrameError::BadLength { declared, .. }) if declared == len));
    }
}

#[tokio::test]
async fn a_close_inside_a_frame_is_an_error() {
    let node = Node::with_memory(64 * MIB);
    for cut in 1..9 {
        let mut peer = node.receive(framed(b"hello")[..cut].to_vec());
        peer.socket.closed = true;
        assert!(matches!(peer.next().await, Err(FrameError::Truncated)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_trickle_does_not_put_off_the_deadline() {
    let node = Node::with_memory(64 * MIB);
    let mut peer = node.receive("");
    for &byte in &framed(b"hello")[..6] {
        peer.socket.arrived.push_back(vec![byte].into());
        assert!(peer.poll().is_none());
        tokio::time::sleep(LIMITS.timeout / 5 - Duration::from_secs(1) / 2).await;
    }
    assert!(matches!(peer.next().now_or_never(), Some(Err(FrameError::TimedOut(_)))));
}

#[tokio::test(start_paused = true)]
async fn declared_bytes_take_no_memory_until_they_come() {
    let node = Node::with_memory(64 * MIB);
    let mut stalled = node.stalled_peers(20, 100 * MIB, 100);
    assert_eq!(node.held(), 20 * KIB);

    let ends = join_all(stalled.iter_mut().map(Peer::next)).await;
    assert!(ends.iter().all(|end| matches!(end, Err(FrameError::TimedOut(_)))));
    drop(stalled);
    assert_eq!(node.held(), 0);
}

#[tokio::test(start_paused = true)]
async fn stalled_frames_stay_bounded_and_hold_up_no_smaller_one() {
    let node = Node::with_memory(16 * MIB);
    let _huge = node.stalled_peers(200, 3 * MIB, 3 * MIB - 1);
    assert_eq!(node.receive(framed(&vec![7; MIB])).poll().unwrap().len(), MIB);

    let _ordinary = node.stalled_peers(200, MIB, MIB - 1);
    assert!(node.receive(framed(&vec![7; MIB])).poll().is_none());
    assert_eq!(node.receive(framed(b"hello")).poll().unwrap(), "hello");
    assert!(node.budget.try_lease(8 * MIB).is_some());
    assert!(node.held() <= 8 * MIB + 3 * MIB + MIB, "the reserves, and two overdrafts");
}

#[tokio::test(start_paused = true)]
async fn frames_that_together_exceed_the_budget_all_finish() {
    let node = Node::with_memory(MIB);
    let body = vec![7; 100 * KIB];
    let connections = (0..40).map(|_| async {
        let (mut client, mut server) = tokio::io::duplex(10 * KIB);
        let mut reader = FrameReader::new(node.memory.clone(), LIMITS);
        let wire = framed(&body);
        let (sent, frame) = tokio::join!(client.write_all(&wire), reader.next(&mut server));
        sent.unwrap();
        assert!(node.held() <= MIB / 2 + 112 * KIB);
        assert!(frame.unwrap().unwrap() == body);
    });
    join_all(connections).await;
    assert_eq!(node.held(), 0);
}
