//! The floor: the least that a durable broker must do. It parses nothing. It reads a frame,
//! checksums it, copies it into a round, writes and syncs the round, and answers with the
//! frame's correlation id alone.

use std::hint::black_box;
use std::io::{self, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::{mem, thread};

use anyhow::{Result, ensure};
use ottla_platform::{Access, BLOCK_SIZE, File, Platform};
use parking_lot::{Condvar, Mutex};

use crate::process::Process;

/// More than any workload has in flight.
const ROUND_CAPACITY: usize = 32 << 20;
const RESERVE_AHEAD: u64 = 256 << 20;

/// Where a request's correlation id lies, after its length.
const CORRELATION_ID: std::ops::Range<usize> = 4..8;

#[derive(Debug, clap::Args)]
pub struct Options {
    directory: PathBuf,
}

/// Starts the floor in a process of its own, so that its CPU time is told from the generator's.
pub(super) fn spawn(
    directory: &Path,
    environment: &[(String, String)],
) -> Result<(Process, SocketAddr)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let address = listener.local_addr()?;
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("bench-floor").arg(directory).envs(environment.iter().cloned());
    Ok((Process::spawn(command.stdin(OwnedFd::from(listener)))?, address))
}

/// Serves the listening socket that is its standard input, until it is killed.
pub fn serve(options: &Options) -> Result<()> {
    let listener = TcpListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    let file = Platform::real().disk.create(&options.directory.join("floor"), Access::Direct)?;
    let gathering = Arc::new(Gathering::default());
    let for_readers = gathering.clone();
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let gathering = for_readers.clone();
            // A failure closes the connection, which the generator reports.
            thread::spawn(move || read_frames(Arc::new(socket), &gathering));
        }
    });
    write_rounds(&*file, &gathering)
}

#[derive(Default)]
struct Gathering {
    round: Mutex<Round>,
    filled: Condvar,
    emptied: Condvar,
}

struct Round {
    /// The round starts at `start`, where the buffer is aligned for direct I/O.
    buffer: Vec<u8>,
    start: usize,
    replies: Vec<(Arc<TcpStream>, [u8; 8])>,
}

impl Default for Round {
    fn default() -> Self {
        let mut buffer = Vec::<u8>::with_capacity(ROUND_CAPACITY + BLOCK_SIZE);
        let start = buffer.as_ptr().align_offset(BLOCK_SIZE);
        buffer.resize(start, 0);
        Self { buffer, start, replies: Vec::new() }
    }
}

impl Round {
    fn size(&self) -> usize {
        self.buffer.len() - self.start
    }
}

fn read_frames(socket: Arc<TcpStream>, gathering: &Gathering) -> Result<()> {
    socket.set_nodelay(true)?;
    let mut reader = BufReader::new(&*socket);
    let mut frame = Vec::new();
    loop {
        let mut length = [0; 4];
        reader.read_exact(&mut length)?;
        let length = u32::from_be_bytes(length) as usize;
        ensure!((CORRELATION_ID.end..=ROUND_CAPACITY).contains(&length), "a frame of {length} B");
        frame.resize(length, 0);
        reader.read_exact(&mut frame)?;
        black_box(crc_fast::crc32_iscsi(&frame));
        let mut reply = [0, 0, 0, 4, 0, 0, 0, 0];
        reply[4..].copy_from_slice(&frame[CORRELATION_ID]);

        let mut round = gathering.round.lock();
        gathering.emptied.wait_while(&mut round, |round| round.size() + length > ROUND_CAPACITY);
        round.buffer.extend_from_slice(&frame);
        round.replies.push((socket.clone(), reply));
        drop(round);
        gathering.filled.notify_one();
    }
}

fn write_rounds(file: &dyn File, gathering: &Gathering) -> Result<()> {
    let mut round = Round::default();
    let (mut end, mut reserved) = (0, 0);
    loop {
        let mut gathered = gathering.round.lock();
        gathering.filled.wait_while(&mut gathered, |round| round.replies.is_empty());
        mem::swap(&mut *gathered, &mut round);
        drop(gathered);
        gathering.emptied.notify_all();

        let padded = round.size().next_multiple_of(BLOCK_SIZE);
        round.buffer.resize(round.start + padded, 0);
        if end + padded as u64 > reserved {
            reserved += RESERVE_AHEAD;
            file.reserve(reserved)?;
        }
        file.write_at(&round.buffer[round.start..], end)?;
        file.sync()?;
        end += padded as u64;

        round.buffer.truncate(round.start);
        for (socket, reply) in round.replies.drain(..) {
            (&*socket).write_all(&reply)?;
        }
    }
}
