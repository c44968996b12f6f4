//! The places that settings come from, and the reading of a properties file.

use java_properties::{LineContent, PropertiesIter};

use crate::report::{Origin, Problem};

/// Where settings come from. An override beats the environment, which beats the file.
#[derive(Clone, Default)]
pub struct Sources {
    pub file: Option<SettingsFile>,
    /// The whole environment. Only `KAFKA_*` and `CLUSTER_ID` are looked at.
    pub environment: Vec<(String, String)>,
    /// Keys and values. The last of a key wins.
    pub overrides: Vec<(String, String)>,
}

/// A `server.properties`.
#[derive(Clone)]
pub struct SettingsFile {
    /// What messages call it.
    pub name: String,
    pub bytes: Vec<u8>,
}

/// A key and a value as the user wrote them.
#[derive(Clone)]
pub(crate) struct Assignment {
    pub origin: Origin,
    pub key: String,
    pub text: String,
}

impl Assignment {
    pub fn new(origin: Origin, key: &str, text: &str) -> Self {
        Self { origin, key: key.trim().to_owned(), text: text.trim().to_owned() }
    }
}

impl SettingsFile {
    pub(crate) fn assignments(&self) -> Result<Vec<Assignment>, Problem> {
        // The final line end matters: the parser drops a last line that ends in a backslash.
        let text = self.text()?.replace("\r\n", "\n").replace('\r', "\n") + "\n";
        let lines: Vec<&str> = text.lines().collect();
        let mut assignments = Vec::new();
        for line in PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8) {
            match line {
                Ok(line) => {
                    if let LineContent::KVPair(key, value) = line.content() {
                        assignments.push(Assignment::new(self.at(line.line_number()), key, value));
                    }
                }
                Err(error) => {
                    let number = error.line_number().unwrap_or(1);
                    // Unlike Java, the parser looks for escapes in comments, as in `# C:\users`.
                    if !lines[number - 1].trim_start().starts_with(['#', '!']) {
                        let reason = r"\u needs four hex digits; write a backslash as \\";
                        return Err(self.problem(number, reason));
                    }
                }
            }
        }
        Ok(assignments)
    }

    fn text(&self) -> Result<&str, Problem> {
        let bad_byte = match str::from_utf8(&self.bytes) {
            // UTF-16 without a byte order mark passes for UTF-8, but for its zeros.
            Ok(text) => match text.find('\0') {
                None => return Ok(text.trim_start_matches('\u{feff}')),
                Some(zero) => zero,
            },
            Err(error) => error.valid_up_to(),
        };
        let line = self.bytes[..bad_byte].split(|&byte| byte == b'\n').count();
        let reason = "the file's encoding is not UTF-8 (UTF-16 or Latin-1?); save it as UTF-8";
        Err(self.problem(line, reason))
    }

    fn at(&self, line: usize) -> Origin {
        Origin::File { name: self.name.clone(), line }
    }

    fn problem(&self, line: usize, reason: &str) -> Problem {
        Problem { origin: self.at(line), key: None, value: None, reason: reason.to_owned() }
    }
}
