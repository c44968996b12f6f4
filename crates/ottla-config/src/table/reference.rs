//! Writes `docs/settings.md` from the table, and fails while that page is stale.

#![allow(clippy::disallowed_methods, reason = "the page is a real file")]

use std::collections::BTreeMap;
use std::{env, fs};

use super::{BROKER, Setting, Status, TOPIC};

#[test]
fn the_settings_page_matches_the_table() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/settings.md");
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(path, page()).unwrap();
    }
    assert!(
        fs::read_to_string(path).is_ok_and(|written| written == page()),
        "docs/settings.md is stale. Run: UPDATE_DOCS=1 cargo test -p ottla-config"
    );
}

fn page() -> String {
    [
        include_str!("reference.md"),
        "\n## In effect\n",
        &tables(Status::InEffect),
        "\n## Refused\n\nAlso refused, under the settings above: a listener that is not PLAINTEXT, \
         a quorum with other nodes,\nand a node that is not both broker and controller.\n",
        &by_reason(Status::Refused),
        "\n## Not yet in effect\n",
        &tables(Status::Pending),
        "\n## Without meaning here\n",
        &by_reason(Status::Meaningless),
    ]
    .concat()
}

fn subjects() -> impl Iterator<Item = (&'static str, &'static [Setting])> {
    BROKER.iter().copied().chain([("Topics", TOPIC)])
}

fn tables(status: Status) -> String {
    let mut page = String::new();
    for (subject, settings) in subjects() {
        let rows: String = settings.iter().filter(|s| s.status == status).map(row).collect();
        if !rows.is_empty() {
            page += &format!("\n### {subject}\n\n| setting | default | allowed | meaning |\n");
            page += &format!("|---|---|---|---|\n{rows}");
        }
    }
    page
}

fn row(setting: &Setting) -> String {
    let default = match (setting.inherits.first(), setting.default) {
        (Some(name), _) => format!("the broker's `{name}`"),
        (None, Some("")) => "empty".to_owned(),
        (None, Some(default)) => format!("`{default}`"),
        (None, None) => "unset".to_owned(),
    };
    format!("| `{}` | {default} | {} | {} |\n", setting.name, setting.expectation(), setting.text)
}

fn by_reason(status: Status) -> String {
    let mut names = BTreeMap::<_, Vec<_>>::new();
    for (subject, settings) in subjects() {
        let scope = if subject == "Topics" { " (topic)" } else { "" };
        for setting in settings.iter().filter(|setting| setting.status == status) {
            names.entry(setting.text).or_default().push(format!("`{}`{scope}", setting.name));
        }
    }
    let heading = if status == Status::Refused { "unless at its default" } else { "settings" };
    let rows = names.iter().map(|(why, names)| format!("| {why} | {} |\n", names.join(", ")));
    format!("\n| why | {heading} |\n|---|---|\n{}", rows.collect::<String>())
}
