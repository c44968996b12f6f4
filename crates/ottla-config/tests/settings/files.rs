//! The forms that a properties file comes in.

use std::path::Path;

use super::*;

#[test]
fn byte_order_marks_line_ends_and_stray_spaces_change_nothing() {
    for text in [
        "num.partitions=3\nlog.dirs=/données/a,/b\n",
        "\u{feff}num.partitions=3\nlog.dirs=/données/a,/b",
        "\u{feff}# C:\\users\r\nnum.partitions=3\r\n\r\nlog.dirs=/données/a,/b\r\n",
        "num.partitions=3\r  ! D:\\usr\rlog.dirs=/données/a,/b\r",
        "  num.partitions \t=  3 \t\nlog.dirs = /données/a , /b\u{a0}\n",
        "num.partitions: 3\nlog.dirs /donn\\u00e9es/a,\\\r\n    /b\n",
        "log.dirs=/données/a,/b\nnum.partitions=3\\",
    ] {
        let Loaded { config, notices } = Config::load(file(text)).expect(text);
        assert_eq!(config.num_partitions, 3, "{text:?}");
        assert_eq!(config.log_dirs, [Path::new("/données/a"), Path::new("/b")], "{text:?}");
        assert_eq!(notices, [], "{text:?}");
    }
}

#[test]
fn an_empty_file_gives_the_defaults() {
    let Loaded { config, notices } = Config::load(file("")).unwrap();
    assert_eq!(config.describe_broker(), Config::default().describe_broker());
    assert_eq!(notices, []);
}

#[test]
fn another_encoding_is_named_as_the_cause() {
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    for (bytes, line) in [
        (utf16("\u{feff}num.partitions=3\n"), 1),
        (utf16("num.partitions=3\n"), 1),
        (b"num.partitions=3\nlog.dirs=/donn\xe9es\n".to_vec(), 2),
    ] {
        let error = Config::load(file(bytes)).unwrap_err().to_string();
        let start = format!("server.properties:{line}: the file's encoding is not UTF-8");
        assert!(error.starts_with(&start), "{error}");
    }
}

#[test]
fn a_broken_escape_is_reported_by_its_line_alone() {
    let error = Config::load(file("\nssl.key.password=hunter\\u2\n")).unwrap_err();
    let expected = r"server.properties:2: \u needs four hex digits; write a backslash as \\";
    assert_eq!(error.to_string(), expected);
}

#[test]
fn the_last_of_two_lines_counts_and_the_first_is_named() {
    let sources = file("num.partitions=2\nnum.partitions=5\n");
    assert_eq!(Config::load(sources.clone()).unwrap().config.num_partitions, 5);
    assert_eq!(
        notices(sources),
        ["server.properties:1: num.partitions is ignored in favour of line 2"]
    );
}

/// Every short arrangement of the characters that the syntax gives a meaning.
#[test]
fn odd_syntax_is_taken_or_reported_on_one_line_each() {
    const PIECES: [&str; 9] = ["\\", "u", "=", "#", " ", "\n", "\r", "\u{feff}", "listeners"];
    for number in 0..PIECES.len().pow(3) {
        let piece = |place| PIECES[number / PIECES.len().pow(place) % PIECES.len()];
        let text: String = (0..3).map(piece).collect();
        let messages: Vec<String> = match Config::load(file(text.as_str())) {
            Ok(loaded) => loaded.notices.iter().map(ToString::to_string).collect(),
            Err(error) => error.problems.iter().map(ToString::to_string).collect(),
        };
        for message in messages {
            assert!(message.starts_with("server.properties:"), "{text:?}: {message}");
            assert!(!message.contains(['\n', '\r', '\u{feff}']), "{text:?}: {message}");
        }
    }
}
