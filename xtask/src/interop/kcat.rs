//! kcat, and so the older librdkafka of a Linux distribution, with a large file.

use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use ottla_records::Codec;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::driver::codec_name;
use super::stage::Stage;
use super::{Test, expect_all_eq, stored};
use crate::process;

const LINES: u64 = 1_000_000;

static FILE: LazyLock<Vec<u8>> = LazyLock::new(varied_lines);

pub fn tests() -> Vec<Test> {
    let test = |codec| {
        let name = format!("kcat.million-lines-{}", codec_name(codec));
        Test::new(name, move |stage| round_trip(stage, codec))
    };
    Codec::ALL.map(test).into()
}

fn round_trip(stage: &mut Stage, codec: Codec) -> Result<()> {
    let topic = stage.topic(1, &[])?;
    let kcat = |arguments: &str, input: &[u8]| {
        let mut kcat = Command::new("kcat");
        kcat.args(["-b", &stage.broker.to_string(), "-t", &topic, "-p", "0"]);
        process::capture(kcat.args(arguments.split(' ')), input)?.success_bytes()
    };
    kcat(&format!("-P -X compression.codec={}", codec_name(codec)), &FILE)?;
    // With its default queue, librdkafka pauses for a second each time that it is full.
    let queue = format!("-X queued.min.messages={LINES} -X queued.max.messages.kbytes=1000000");
    let read = kcat(&format!("-C -o beginning -e -X check.crcs=true {queue}"), b"")?;
    if read != *FILE {
        expect_all_eq("line", lines(&read), lines(&FILE))?;
    }

    // librdkafka sends a batch as it is if compression does not shrink it, as with a stray line.
    let batches = stored::fetch(stage.broker, &topic, 0)?;
    let in_codec: u64 = batches.iter().filter(|b| b.codec == Some(codec)).map(|b| b.records).sum();
    ensure!(in_codec > LINES * 99 / 100, "only {in_codec} lines are stored as {codec:?}");
    stage.assistant()?.delete(&topic)
}

fn lines(text: &[u8]) -> impl Iterator<Item = String> {
    text.split(|&byte| byte == b'\n').map(|line| line.escape_ascii().to_string())
}

/// Numbered lines of a few words, with now and then a very long one. Some words are not text.
fn varied_lines() -> Vec<u8> {
    let mut random = SmallRng::seed_from_u64(1);
    let mut words: Vec<Vec<u8>> = ["naïve", "日本語", "\t", "\r", "\"", "\\"].map(Vec::from).into();
    for index in 0..2000 {
        let alphabet = if index % 10 == 0 { b'\n' + 1..=u8::MAX } else { b'a'..=b'z' };
        let length = random.random_range(1..16);
        words.push((0..length).map(|_| random.random_range(alphabet.clone())).collect());
    }

    let mut file = Vec::new();
    for number in 0..LINES {
        file.extend_from_slice(number.to_string().as_bytes());
        let most = if number % 50_000 == 0 { 20_000 } else { 10 };
        for _ in 0..random.random_range(0..most) {
            file.push(b' ');
            file.extend_from_slice(words.choose(&mut random).map_or(&[], |word| word));
        }
        file.push(b'\n');
    }
    file
}
