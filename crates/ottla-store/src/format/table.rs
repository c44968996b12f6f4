//! A table of runs in key order, which is read a page at a time. Indexes and catalogs are tables.
//!
//! Each page is a block: a count, runs, and a checksum that covers the page's number too. The
//! last page lists the last run of evenly spaced pages, so that a search reads only a few.

use std::path::PathBuf;
use std::sync::Arc;

use bytes::{Buf, BufMut};
use ottla_platform::{Access, BLOCK_SIZE, Disk, File, document};

use super::run::{Key, Run};
use crate::StoreError;
use crate::aligned::BLOCK;
use crate::error::At;

const MAGIC: [u8; 4] = *b"OTLT";
const VERSION: u32 = 1;

/// Magic, version, count, and in the last page the spacing of the pages that it lists.
const PAGE_HEAD: usize = 16;
const RUNS_PER_PAGE: usize = (BLOCK_SIZE - PAGE_HEAD - 4) / Run::SIZE;
const WRITE_SIZE: usize = 256 << 10;

struct Page([u8; BLOCK_SIZE]);

impl Page {
    fn encode(number: u64, runs: &[Run], spacing: u32) -> Self {
        let mut page = Self([0; BLOCK_SIZE]);
        let mut out = &mut page.0[..];
        out.put_slice(&MAGIC);
        out.put_u32_le(VERSION);
        out.put_u32_le(runs.len() as u32);
        out.put_u32_le(spacing);
        runs.iter().for_each(|run| run.encode(&mut out));
        let checksum = page.checksum(number);
        page.0[BLOCK_SIZE - 4..].copy_from_slice(&checksum);
        page
    }

    fn checksum(&self, number: u64) -> [u8; 4] {
        (crc_fast::crc32_iscsi(&self.0[..BLOCK_SIZE - 4]) ^ number as u32).to_le_bytes()
    }

    fn is_intact(&self, number: u64) -> bool {
        self.0.starts_with(&MAGIC)
            && self.word(1) == VERSION
            && self.0.ends_with(&self.checksum(number))
    }

    fn word(&self, index: usize) -> u32 {
        (&self.0[4 * index..]).get_u32_le()
    }

    fn runs(&self) -> &[[u8; Run::SIZE]] {
        &self.0[PAGE_HEAD..].as_chunks().0[..self.word(2) as usize]
    }

    fn spacing(&self) -> u64 {
        self.word(3).into()
    }

    /// How many of its runs have a key at or below `key`.
    fn rank(&self, key: Key) -> usize {
        self.runs().partition_point(|run| Run::decode(run).key() <= key)
    }
}

pub struct Table {
    path: PathBuf,
    file: Arc<dyn File>,
    /// Without the last one.
    pages: u64,
    fences: Page,
}

impl Table {
    pub fn open(disk: &dyn Disk, path: PathBuf) -> Result<Self, StoreError> {
        let file = disk.open(&path, Access::Buffered).at(&path)?;
        let pages = (file.size().at(&path)? / BLOCK).saturating_sub(1);
        let mut table = Self { path, file, pages, fences: Page([0; BLOCK_SIZE]) };
        table.fences = table.page(pages)?;
        // Only the last page has a spacing, so this is how a table that was cut short shows.
        match table.fences.spacing() {
            0 => Err(table.damaged(pages)),
            _ => Ok(table),
        }
    }

    /// The runs whose keys are above `key`.
    pub fn after(self: Arc<Self>, key: Key) -> Result<Cursor, StoreError> {
        let spacing = self.fences.spacing();
        let mut low = self.fences.rank(key) as u64 * spacing;
        let mut high = self.pages.min(low + spacing);
        let mut found = None;
        while low < high {
            let middle = low.midpoint(high);
            let page = self.page(middle)?;
            match page.rank(key) {
                rank if rank == page.runs().len() => low = middle + 1,
                rank => {
                    high = middle;
                    low = if rank > 0 { middle } else { low };
                    found = Some((middle, page, rank));
                }
            }
        }
        Ok(Cursor { table: self, at: found })
    }

    fn page(&self, number: u64) -> Result<Page, StoreError> {
        let mut page = Page([0; BLOCK_SIZE]);
        self.file.read_at(&mut page.0, number * BLOCK).at(&self.path)?;
        if page.is_intact(number) { Ok(page) } else { Err(self.damaged(number)) }
    }

    fn damaged(&self, page: u64) -> StoreError {
        StoreError::Damaged { path: self.path.clone(), position: page * BLOCK }
    }
}

pub struct Cursor {
    table: Arc<Table>,
    /// A page's number, the page, and the next run in it.
    at: Option<(u64, Page, usize)>,
}

impl Cursor {
    pub fn next(&mut self) -> Result<Option<Run>, StoreError> {
        let Some((number, page, index)) = &mut self.at else { return Ok(None) };
        if *index == page.runs().len() {
            if *number + 1 == self.table.pages {
                return Ok(None);
            }
            (*page, *index) = (self.table.page(*number + 1)?, 0);
            *number += 1;
        }
        *index += 1;
        Ok(Some(Run::decode(&page.runs()[*index - 1])))
    }
}

pub struct TableWriter {
    path: PathBuf,
    file: Arc<dyn File>,
    page: Vec<Run>,
    pages: u64,
    unwritten: Vec<u8>,
    fences: Vec<Run>,
    spacing: u32,
}

impl TableWriter {
    pub fn create(disk: &dyn Disk, path: PathBuf) -> Result<Self, StoreError> {
        let file = disk.create(&document::unfinished(&path), Access::Buffered).at(&path)?;
        let (page, unwritten, fences) = Default::default();
        Ok(Self { path, file, page, pages: 0, unwritten, fences, spacing: 1 })
    }

    /// Runs come in key order.
    pub fn push(&mut self, run: Run) -> Result<(), StoreError> {
        self.page.push(run);
        if self.page.len() == RUNS_PER_PAGE {
            self.end_page();
        }
        if self.unwritten.len() >= WRITE_SIZE {
            self.write()?;
        }
        Ok(())
    }

    /// Durably gives the table its name.
    pub fn finish(mut self, disk: &dyn Disk) -> Result<(), StoreError> {
        self.end_page();
        self.unwritten.extend(Page::encode(self.pages, &self.fences, self.spacing).0);
        self.pages += 1;
        self.write()?;
        self.file.sync().at(&self.path)?;
        document::publish(disk, &self.path).at(&self.path)
    }

    fn end_page(&mut self) {
        let Some(&last) = self.page.last() else { return };
        self.unwritten.extend(Page::encode(self.pages, &self.page, 0).0);
        self.page.clear();
        self.pages += 1;
        if self.pages.is_multiple_of(self.spacing.into()) {
            self.fences.push(last);
        }
        if self.fences.len() == RUNS_PER_PAGE / 2 * 2 {
            self.fences = self.fences.iter().copied().skip(1).step_by(2).collect();
            self.spacing *= 2;
        }
    }

    fn write(&mut self) -> Result<(), StoreError> {
        let position = self.pages * BLOCK - self.unwritten.len() as u64;
        self.file.write_at(&self.unwritten, position).at(&self.path)?;
        self.unwritten.clear();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use ottla_platform::sim::SimDisk;
    use ottla_records::{Offset, Timestamp};

    use super::*;
    use crate::format::{FileId, Generation, LogId};

    fn run(number: u64) -> Run {
        Run {
            log: LogId(number / 1000),
            generation: Generation(0),
            first: Offset(2 * number),
            end: Offset(2 * number + 2),
            max_timestamp: Timestamp(5),
            file: FileId(1),
            position: 60,
            length: 100,
            checksum: 7,
        }
    }

    #[test]
    fn every_run_is_found_whatever_the_size_of_the_table() {
        let per_page = RUNS_PER_PAGE as u64;
        for count in [0, 1, per_page, per_page + 1, per_page * per_page, 30_001] {
            let disk = SimDisk::new(0).mount();
            disk.create_directory(Path::new("/d")).unwrap();
            let mut writer = TableWriter::create(&*disk, "/d/t".into()).unwrap();
            (0..count).for_each(|number| writer.push(run(number)).unwrap());
            writer.finish(&*disk).unwrap();

            let table = Arc::new(Table::open(&*disk, "/d/t".into()).unwrap());
            for number in (0..count).step_by(13).chain(count.saturating_sub(2)..=count) {
                let Run { log, generation, first, .. } = run(number);
                let mut cursor = table.clone().after((log, generation, first)).unwrap();
                for next in number..number + 2 {
                    assert_eq!(cursor.next().unwrap(), (next < count).then(|| run(next)));
                }
            }
        }
    }
}
