//! Reading a data file's rounds back in order, trusting nothing.

use std::path::PathBuf;
use std::sync::Arc;

use bytes::BytesMut;
use ottla_platform::{Access, BLOCK_SIZE, File};

use crate::StoreError;
use crate::aligned::{self, BLOCK};
use crate::error::At;
use crate::files::Files;
use crate::format::FileId;
use crate::format::manifest::Listed;
use crate::format::names::Name;
use crate::format::round::{Header, Link, Round};

const READ_AHEAD: usize = 4 << 20;

pub struct Scanner {
    id: FileId,
    salt: u64,
    pub path: PathBuf,
    pub file: Arc<dyn File>,
    size: u64,
    /// The end of the last round that was accepted, and its link.
    pub position: u64,
    pub last_round: Link,
    window: BytesMut,
    window_holds: std::ops::Range<u64>,
}

impl Scanner {
    pub fn open(
        files: &Files,
        id: FileId,
        listed: Listed,
        previous: Link,
    ) -> Result<Self, StoreError> {
        let (path, file) = (files.path(Name::Data(id)), files.open_data(id, Access::Direct)?);
        let size = match listed.seal {
            Some(seal) => seal.size,
            None => file.size().at(&path)?,
        };
        let (salt, window) = (listed.salt, BytesMut::new());
        Ok(Self {
            id,
            salt,
            path,
            file,
            size,
            position: 0,
            last_round: previous,
            window,
            window_holds: 0..0,
        })
    }

    /// The round that follows the last one accepted, if either copy of its description is intact.
    pub fn peek(&mut self) -> Result<Option<Round>, StoreError> {
        let (position, previous) = (self.position, self.last_round);
        let Some(header) = self.find_header(|header| header.previous == previous)? else {
            return Ok(None);
        };
        let bytes = self.bytes(position, header.length as usize)?;
        let copies =
            header.entries_starts().map(|start| &bytes[start..][..header.entries_length as usize]);
        let entries = copies.into_iter().find_map(|copy| header.decode_entries(copy));
        Ok(entries.map(|entries| Round { file: self.id, position, header, entries }))
    }

    pub fn accept(&mut self, round: &Round) {
        self.position += u64::from(round.header.length);
        self.last_round = round.header.link();
    }

    /// Whether a header in the rest of the file says that round `number` was synced.
    pub fn vouches_for(&mut self, number: u64) -> Result<bool, StoreError> {
        Ok(self.find_header(|header| header.synced >= number)?.is_some())
    }

    pub fn starts_without_header(&mut self) -> Result<bool, StoreError> {
        let salt = self.salt;
        Ok(self.size > 0 && Header::decode(self.bytes(0, Header::SIZE)?, salt).is_none())
    }

    /// Whether all of a sealed file has been accepted.
    pub fn is_at_end(&self) -> bool {
        self.position == self.size
    }

    pub fn lost(&self) -> StoreError {
        StoreError::Lost { path: self.path.clone(), position: self.position }
    }

    pub fn bytes(&mut self, position: u64, length: usize) -> Result<&[u8], StoreError> {
        if position < self.window_holds.start || position + length as u64 > self.window_holds.end {
            let start = position - position % BLOCK;
            let ahead = READ_AHEAD.min(self.size.saturating_sub(start) as usize);
            let wanted =
                ((position - start) as usize + length).max(ahead).next_multiple_of(BLOCK_SIZE);
            if self.window.len() < wanted {
                self.window = aligned::zeros(wanted);
            }
            let read = self.file.read_at(&mut self.window[..wanted], start).at(&self.path)?;
            self.window[read..wanted].fill(0);
            self.window_holds = start..start + wanted as u64;
        }
        Ok(&self.window[(position - self.window_holds.start) as usize..][..length])
    }

    /// Looks at both ends of each block that is left, as those are where headers stand.
    fn find_header(
        &mut self,
        wanted: impl Fn(&Header) -> bool,
    ) -> Result<Option<Header>, StoreError> {
        let salt = self.salt;
        for position in (self.position..self.size).step_by(BLOCK_SIZE) {
            let block = self.bytes(position, BLOCK_SIZE)?;
            let ends = [&block[..Header::SIZE], &block[BLOCK_SIZE - Header::SIZE..]];
            if let Some(header) =
                ends.iter().filter_map(|end| Header::decode(end, salt)).find(&wanted)
            {
                return Ok(Some(header));
            }
        }
        Ok(None)
    }
}
