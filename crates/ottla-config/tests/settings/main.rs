//! The crate as an operator and an admin client meet it.

mod deployments;
mod describing;
mod files;
mod groups;
mod listeners;
mod starting;
mod topics;

use std::collections::BTreeMap;

use ottla_config::{Config, ConfigError, Loaded, SettingsFile, Sources};

/// Splits `key=value` words.
fn pairs(text: &str) -> Vec<(String, String)> {
    let pairs = text.split_whitespace().map(|word| word.split_once('=').unwrap());
    pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

fn overrides(text: &str) -> BTreeMap<String, String> {
    pairs(text).into_iter().collect()
}

fn file(bytes: impl Into<Vec<u8>>) -> Sources {
    let file = SettingsFile { name: "server.properties".into(), bytes: bytes.into() };
    Sources { file: Some(file), ..Sources::default() }
}

fn environment(text: &str) -> Sources {
    Sources { environment: pairs(text), ..Sources::default() }
}

#[track_caller]
fn config(text: &str) -> Config {
    Config::from_pairs(pairs(text)).unwrap()
}

#[track_caller]
fn notices(sources: Sources) -> Vec<String> {
    let Loaded { notices, .. } = Config::load(sources).unwrap();
    notices.iter().map(ToString::to_string).collect()
}

/// Asserts that `text` has exactly one problem, with `key`, and that the reason has `words`.
#[track_caller]
fn assert_stops(text: &str, key: &str, words: &str) {
    let ConfigError { problems } = Config::from_pairs(pairs(text)).expect_err(text);
    let [problem] = &problems[..] else { panic!("{text}: {problems:#?}") };
    assert_eq!(problem.key.as_deref(), Some(key), "{problem}");
    assert!(problem.reason.contains(words), "{problem}");
}
