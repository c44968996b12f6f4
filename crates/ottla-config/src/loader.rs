//! Judges each key by its row in the table, and gathers what there is to say about them.

use std::collections::BTreeMap;

use crate::report::{ConfigError, Notice, Origin, Problem};
use crate::settings::{Given, Settings};
use crate::sources::Assignment;
use crate::table::{self, Status};

/// Goes on after a bad value, so that one attempt reports them all.
#[derive(Default)]
pub(crate) struct Loader {
    pub settings: Settings,
    problems: Vec<Problem>,
    notices: Vec<Notice>,
    meaningless: BTreeMap<&'static str, Vec<String>>,
    pending: Vec<String>,
}

impl Loader {
    /// Takes assignments from the weakest to the strongest.
    pub fn new(assignments: impl IntoIterator<Item = Assignment>) -> Self {
        let mut loader = Self::default();
        let mut winners = BTreeMap::<String, Assignment>::new();
        for later in assignments {
            if let Some(earlier) = winners.remove(&later.key)
                && let Origin::File { line, .. } = later.origin
                && earlier.text != later.text
            {
                let Assignment { origin, key, .. } = earlier;
                loader.note(Notice::Shadowed { origin, key, by: format!("line {line}") });
            }
            winners.insert(later.key.clone(), later);
        }
        winners.into_values().for_each(|assignment| loader.judge(assignment));
        loader
    }

    fn judge(&mut self, Assignment { origin, key, text }: Assignment) {
        let Some(setting) = table::broker_setting(&key).or_else(|| table::listener_setting(&key))
        else {
            return self.note(unknown(origin, key));
        };
        let value = match setting.accept(&text) {
            Ok(value) => value,
            Err(reason) => {
                let value = (!setting.is_secret()).then_some(text);
                return self.problems.push(Problem { origin, key: Some(key), value, reason });
            }
        };
        match setting.status {
            Status::InEffect if key != setting.name => {
                self.note_meaningless(key.clone(), "that setting cannot differ between listeners");
            }
            // What is left of a refused setting asks for nothing, and gets that.
            Status::InEffect | Status::Refused => {}
            Status::Pending => self.pending.push(key.clone()),
            Status::Meaningless => self.note_meaningless(key.clone(), setting.text),
        }
        self.settings.given.insert(key, Given { setting, origin, text, value });
    }

    /// Stops the start over a value that is valid alone, but not in its company.
    pub fn reject(&mut self, name: &str, reason: impl Into<String>) {
        let origin = self.settings.given.get(name).map_or(Origin::Default, |g| g.origin.clone());
        let value = self.settings.get(name).map(|value| value.to_string());
        let key = Some(name.to_owned());
        self.problems.push(Problem { origin, key, value, reason: reason.into() });
    }

    /// Whether none of these was rejected. A check that builds on a bad value only adds noise.
    pub fn are_sound(&self, names: &[&str]) -> bool {
        let mut rejected = self.problems.iter().filter_map(|problem| problem.key.as_deref());
        !rejected.any(|key| names.contains(&key))
    }

    /// Parses each item of a list, and rejects those that are not of the `form` that `parse` takes.
    pub fn parse_each<T>(
        &mut self,
        name: &str,
        form: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Vec<T> {
        let text = self.settings.text(name).unwrap_or_default();
        let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
        items.map(parse).collect::<Option<_>>().unwrap_or_else(|| {
            self.reject(name, format!("each item must be {form}"));
            Vec::new()
        })
    }

    pub fn note(&mut self, notice: Notice) {
        self.notices.push(notice);
    }

    pub fn note_meaningless(&mut self, key: String, why: &'static str) {
        self.meaningless.entry(why).or_default().push(key);
    }

    pub fn finish(self) -> Result<(Settings, Vec<Notice>), ConfigError> {
        let Self { settings, problems, mut notices, meaningless, pending } = self;
        if !problems.is_empty() {
            return Err(ConfigError { problems });
        }
        notices
            .extend(meaningless.into_iter().map(|(why, keys)| Notice::Meaningless { keys, why }));
        if !pending.is_empty() {
            notices.push(Notice::NotYetInEffect { keys: pending });
        }
        Ok((settings, notices))
    }
}

fn unknown(origin: Origin, key: String) -> Notice {
    // A private key that was pasted without backslashes turns into one such "key" a line.
    let looks_like_base64 = key.len() >= 16
        && key.bytes().all(|b| b.is_ascii_alphanumeric() || b"+/".contains(&b))
        && key.bytes().any(|b| b.is_ascii_uppercase());
    if looks_like_base64 {
        return Notice::Stray { origin };
    }
    Notice::Unknown { origin, nearest: table::nearest_broker_key(&key), key }
}
