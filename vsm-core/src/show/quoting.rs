//! Text that someone else chose, quoted and shortened for a question to a person.
//!
//! Each note of what was left out stands outside the quotes, so no text can forge one.

use super::is_unseen;
use crate::Json;

/// How many characters a list or a JSON value may take up before its later items are left out.
pub(super) const LIST_ROOM: usize = 600;
/// A text that takes up more than this keeps only its head and its tail.
const TEXT_ROOM: usize = 300;
const HEAD_ROOM: usize = 200;
const TAIL_ROOM: usize = 60;
/// What each level of JSON sets aside for its brackets and its note.
const ROOM_FOR_A_LEVEL: usize = 20;

/// Whether it is a code such as `A1` or `VS100`, which is plainly a value without quotes.
pub(super) fn is_code(text: &str) -> bool {
    let digits = text.trim_start_matches(|c: char| c.is_ascii_alphabetic());
    (1..=3).contains(&(text.len() - digits.len()))
        && (1..=12).contains(&digits.len())
        && digits.bytes().all(|byte| byte.is_ascii_digit())
}

pub(super) fn text(text: &str) -> String {
    let (whole, length) = (within(escaped(text), TEXT_ROOM), text.chars().count());
    if whole.len() == length {
        return format!("\"{}\"", whole.concat());
    }
    let head = within(whole.into_iter(), HEAD_ROOM);
    let tail_start = text.char_indices().rev().take(TAIL_ROOM).last().map_or(0, |(start, _)| start);
    let mut tail = within(escaped(&text[tail_start..]).collect::<Vec<_>>().into_iter().rev(), TAIL_ROOM);
    tail.reverse();
    let left_out = length.saturating_sub(head.len() + tail.len());
    format!("\"{}\"…({left_out} characters left out)…\"{}\"", head.concat(), tail.concat())
}

pub(super) fn json(value: &Json, room: usize) -> String {
    let inner_room = room.saturating_sub(ROOM_FOR_A_LEVEL);
    match value {
        Json::Object(members) if room == 0 && !members.is_empty() => {
            format!("{{…({} more left out)}}", members.len())
        }
        Json::String(string) => text(string),
        Json::Number(number) if number.as_str().len() > TEXT_ROOM => {
            format!("(a number of {} characters)", number.as_str().len())
        }
        Json::Array(items) => format!("[{}]", joined(items.iter().map(|it| json(it, inner_room)), ",", room)),
        Json::Object(members) => {
            let member = |(name, value): &(String, Json)| {
                let name = text(name);
                format!("{name}:{}", json(value, inner_room.saturating_sub(name.chars().count())))
            };
            let mut shown: Vec<_> = members.iter().map(member).collect();
            // Long members must not keep a short one, such as an amount, from being shown.
            if shown.iter().map(|member| member.chars().count() + 1).sum::<usize>() > room {
                shown.sort_by_key(String::len);
            }
            format!("{{{}}}", joined(shown.into_iter(), ",", room))
        }
        other => other.to_string(),
    }
}

/// The items that fit in `room`, and a count of the rest. The first is shown if there is any room at all.
pub(super) fn joined(items: impl ExactSizeIterator<Item = String>, separator: &str, room: usize) -> String {
    let (count, mut shown, mut used) = (items.len(), Vec::new(), 0);
    for item in items.take(room) {
        used += item.chars().count() + separator.len();
        if used > room && !shown.is_empty() {
            break;
        }
        shown.push(item);
    }
    if shown.len() < count {
        shown.push(format!("…({} more left out)", count - shown.len()));
    }
    shown.join(separator)
}

fn within(pieces: impl Iterator<Item = String>, room: usize) -> Vec<String> {
    let mut used = 0;
    let fits = |piece: &String| {
        used += piece.chars().count();
        used <= room
    };
    pieces.take_while(fits).collect()
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Ordinary,
    /// It is blank, breaks a line, or looks like a closing quote.
    Misleading,
    /// A long run of them wraps to a new line.
    Space,
    /// Two of them look like a closing quote.
    Apostrophe,
    /// An accent or a vowel sign. A pile of them covers other lines.
    Mark,
}

/// Each character as itself or as an escape.
fn escaped(text: &str) -> impl Iterator<Item = String> {
    let (mut previous, mut run) = (Class::Ordinary, 0);
    text.chars().map(move |c| {
        let class = class_of(c);
        run = if class == previous { run + 1 } else { 1 };
        previous = class;
        match (class, run) {
            (Class::Ordinary, _) | (Class::Apostrophe, 1) | (Class::Space, 1..=2) | (Class::Mark, 1..=3) => {
                c.to_string()
            }
            (Class::Misleading, _) => c.escape_default().to_string(),
            _ => c.escape_unicode().to_string(),
        }
    })
}

fn class_of(c: char) -> Class {
    let is_blank = matches!(
        c,
        '\u{34f}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}' | '\u{180b}'..='\u{180f}' | '\u{2800}'
            | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{ffa0}' | '\u{e0100}'..='\u{e01ef}'
    );
    match c {
        ' ' => Class::Space,
        _ if "'`´‘’‛′‵ʹʻʼʽ׳＇❛❜".contains(c) => Class::Apostrophe,
        _ if is_blank || is_unseen(c) || "\\\"“”„‟″‶ʺ˝ˮ״〃〝〞〟＂❝❞".contains(c) => {
            Class::Misleading
        }
        _ if c.escape_debug().len() == 1 => Class::Ordinary,
        // After a letter, the standard library escapes what cannot be printed, but not a mark.
        _ if format!("a{c}").escape_debug().count() == 2 => Class::Mark,
        _ => Class::Misleading,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_cannot_close_its_quotes_or_break_its_line() {
        for (given, shown) in [
            ("None", r#""None""#),
            ("", r#""""#),
            ("Zoë's नमस्ते 東京", r#""Zoë's नमस्ते 東京""#),
            ("a\"? b\\\n", r#""a\"? b\\\n""#),
            ("a”? b''", r#""a\u{201d}? b'\u{27}""#),
            ("a   b\u{a0}\u{3164}\u{ad}\u{202e}", r#""a  \u{20}b\u{a0}\u{3164}\u{ad}\u{202e}""#),
        ] {
            assert_eq!(text(given), shown);
        }
        assert!(text(&format!("e{}", "\u{301}".repeat(4))).ends_with("\u{301}\\u{301}\""));
    }

    #[test]
    fn a_long_text_keeps_its_ends_and_counts_the_rest() {
        assert_eq!(text(&"é".repeat(300)).chars().count(), 302);
        let expected = format!("\"a{}\"…(742 characters left out)…\"{}z\"", "é".repeat(199), "é".repeat(59));
        assert_eq!(text(&format!("a{}z", "é".repeat(1000))), expected);
        let expected = format!("\"{}\"…(70 characters left out)…\"{}\"", r"\n".repeat(100), r"\n".repeat(30));
        assert_eq!(text(&"\n".repeat(200)), expected);
    }

    #[test]
    fn no_json_is_long_and_a_long_member_hides_no_other() {
        let long = "x".repeat(5000);
        let shown =
            json(&Json::object([("note", long.as_str().into()), ("sum", Json::number(9))]), LIST_ROOM);
        assert!(shown.ends_with(r#"x","sum":9}"#), "{shown}");
        let crowded =
            [("a", Json::from("x".repeat(290))), ("b", "y".repeat(290).into()), ("sum", Json::number(9))];
        assert!(json(&Json::object(crowded), LIST_ROOM).starts_with(r#"{"sum":9,"#));
        let nest = |wrap: &dyn Fn(Json) -> Json| (0..100).fold(Json::Null, |inner, _| wrap(inner));
        for value in [
            Json::array(vec![true; 5000]),
            Json::number("9".repeat(5000)),
            nest(&|inner| Json::object([(long.as_str(), inner)])),
            nest(&|inner| Json::array([inner, long.as_str().into()])),
        ] {
            let shown = json(&value, LIST_ROOM);
            assert!(shown.chars().count() < 2 * LIST_ROOM, "{shown}");
        }
    }

    #[test]
    fn only_a_short_code_goes_without_quotes() {
        assert!(["A1", "VS100"].into_iter().all(is_code));
        assert!(!["", "None", "80", "none1", "A1.", "A1 or B2", "é1"].into_iter().any(is_code));
    }
}
