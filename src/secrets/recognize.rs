//! Tells keys from ordinary values.
//!
//! Both mistakes cost something: a missed key leaks, and a masked word changes the grade of every
//! answer that uses it. So the less that is known of a value's purpose, the more it must look like
//! a key. Each function returns the strings to hide.

use std::path::Path;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use regex::Regex;
use reqwest::Url;

const MIN_KEY_LENGTH: usize = 8;
/// Up to this length, a value of letters alone is more likely a stand-in such as `not-needed`.
const MAX_STAND_IN_LENGTH: usize = 12;
/// From this length, a value under a name such as `DB_PASSWORD` is hidden whatever it looks like.
const MIN_PHRASE_LENGTH: usize = 16;
/// Words alone, with no digit, make an ordinary value up to this length.
const MIN_PASSPHRASE_LENGTH: usize = 24;
/// No word is this long and mixes letters with digits.
const MIN_RANDOM_RUN: usize = 20;

/// What the name of a variable, a flag or a query parameter says of its value.
#[derive(Clone, Copy, PartialEq)]
enum Hint {
    /// `DB_PASSWORD`
    Secret,
    /// `LAB_KEY`, but also `SORT_KEY`
    MaybeSecret,
    None,
    /// `GITHUB_SHA`, `KEY_FILE`
    Ordinary,
}

/// The value of a variable that the settings name as a key.
pub fn in_key(value: &str) -> Vec<String> {
    let value = value.trim();
    if could_be_key(value) {
        vec![value.to_owned()]
    } else {
        Vec::new()
    }
}

/// Any variable of the environment.
pub fn in_variable(name: &str, value: &str) -> Vec<String> {
    let value = value.trim();
    if is_secret(hint_of(name), value) {
        return vec![value.to_owned()];
    }
    let mut found = Vec::new();
    for url in addresses_in(value) {
        if name.to_uppercase().contains("WEBHOOK") {
            found.extend(in_webhook(url.as_str()));
        }
        found.extend(in_parts_of_address(&url));
    }
    found.extend(marked_keys_in(value));
    found
}

/// A variable that the user passes to programs. Most are keys, but some are regions or models.
pub fn in_passed_variable(name: &str, value: &str) -> Vec<String> {
    static MODEL_NAME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)gpt|claude|gemini|gemma|llama|qwen|mistral|deepseek")
            .expect("a valid pattern")
    });
    let value = value.trim();
    let is_one_word = !value.contains(char::is_whitespace) && !value.contains(['/', ':']);
    let is_key = match hint_of(name) {
        Hint::MaybeSecret if is_made_of_words(value) && !mixes_letters_and_digits(value) => {
            value.len() >= MIN_RANDOM_RUN && !is_place(value)
        }
        Hint::Secret | Hint::MaybeSecret => could_be_key(value) && !is_place(value),
        Hint::None if MODEL_NAME.is_match(value) => false,
        Hint::None if !is_one_word => !is_place(value) && runs_of(value).any(is_long_mixture),
        Hint::None if is_made_of_words(value) => {
            let has_digits = value.contains(|c: char| c.is_ascii_digit());
            value.len()
                >= if has_digits {
                    MIN_PHRASE_LENGTH
                } else {
                    MIN_PASSPHRASE_LENGTH
                }
        }
        Hint::None => value.len() >= MIN_KEY_LENGTH,
        Hint::Ordinary => false,
    };
    if is_key {
        vec![value.to_owned()]
    } else {
        in_variable(name, value)
    }
}

/// A provider's address, which may hold a password, or a key in its path or query.
pub fn in_address(url: &Url) -> Vec<String> {
    let mut found = in_parts_of_address(url);
    found.extend(keys_in_path(url));
    if let Some(password) = url.password() {
        // Even a short password can be hidden where it stands beside its user.
        found.push(format!("{}:{password}@", url.username()));
        let login = format!("{}:{}", decoded(url.username()), decoded(password));
        found.extend(in_key(&BASE64_STANDARD.encode(login)));
    }
    found
}

/// A webhook's address, which is a secret as a whole.
pub fn in_webhook(address: &str) -> Vec<String> {
    let mut found = in_key(address);
    if let Ok(url) = Url::parse(address.trim()) {
        found.extend(in_address(&url));
    }
    found
}

/// A command line, where a key may follow a flag or a variable's name, or stand alone.
pub fn in_command_line(line: &str) -> Vec<String> {
    let mut found = marked_keys_in(line);
    for url in addresses_in(line) {
        found.extend(in_address(&url));
    }
    // Quotes are not paired up, so that the words of a script after `sh -c` are seen too.
    let words = line.split(|c: char| c.is_whitespace() || "'\";".contains(c));
    let mut label = "";
    for word in words.filter(|word| !word.is_empty()) {
        let (name, value) = match word.split_once('=') {
            Some((name, value)) if !value.trim_matches('=').is_empty() => (name, value),
            _ => (label, word),
        };
        let is_literal = !value.starts_with(['$', '-']);
        let hint = hint_of(name);
        let is_labelled = hint == Hint::Secret && could_be_key(value) && !is_place(value);
        if is_literal && (is_labelled || is_secret(hint, value)) {
            found.push(value.to_owned());
        }
        let is_flag = word.starts_with('-') && !word.contains('=');
        let labels_next = is_flag || word.ends_with([':', '=']);
        label = if labels_next { word } else { "" };
    }
    found
}

fn is_secret(hint: Hint, value: &str) -> bool {
    if value.len() < MIN_KEY_LENGTH || is_place(value) {
        return false;
    }
    match hint {
        Hint::Secret => value.len() >= MIN_PHRASE_LENGTH || mixes_letters_and_digits(value),
        Hint::MaybeSecret => !value.contains(' ') && !is_made_of_words(value),
        Hint::None => looks_random(value),
        Hint::Ordinary => false,
    }
}

fn hint_of(name: &str) -> Hint {
    static SECRET: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r"(?x-u) ( (API|ACCESS|SECRET|PRIVATE)_?KEY | TOKEN | SECRET | CREDENTIALS?
                     | PASS(WORD|WD|PHRASE) | _PASS | _PWD ) $",
        )
        .expect("a valid pattern")
    });
    const MAYBE_SECRET: [&str; 9] = [
        "KEY", "KEYS", "APIKEY", "TOKEN", "SECRET", "PASSWORD", "PASS", "AUTH", "PAT",
    ];
    const ORDINARY: &str = "BRANCH BUCKET CHECKSUM COMMIT DIGEST DIR FILE HASH HOME HOST HOSTNAME \
        ID IMAGE LANG LOCATION MODE MODEL NAME PATH PROFILE PROJECT REF REGION REV REVISION SHA \
        SHA1 SHA256 TAG USER VERSION";

    let name = name.trim_matches(['-', ':', '=']);
    let name = name.to_uppercase().replace('-', "_");
    let last_word = name.rsplit('_').next().unwrap_or_default();
    if SECRET.is_match(&name) {
        Hint::Secret
    } else if ORDINARY.split(' ').any(|word| word == last_word) {
        Hint::Ordinary
    } else if name.split('_').any(|word| MAYBE_SECRET.contains(&word)) {
        Hint::MaybeSecret
    } else {
        Hint::None
    }
}

fn could_be_key(value: &str) -> bool {
    let is_plain = value.chars().all(|c| c.is_alphabetic() || c == '-');
    value.len() > MAX_STAND_IN_LENGTH || value.len() >= MIN_KEY_LENGTH && !is_plain
}

/// Whether it is a path or an address. A key in base64 may start with a slash too.
fn is_place(value: &str) -> bool {
    if value.starts_with('/') {
        let first_folder: std::path::PathBuf = Path::new(value).components().take(2).collect();
        return first_folder.exists() || !looks_random(value);
    }
    value.contains("://")
        || ["./", "../", "~/"]
            .iter()
            .any(|dots| value.starts_with(dots))
}

fn mixes_letters_and_digits(value: &str) -> bool {
    value.contains(|c: char| c.is_ascii_digit()) && value.contains(char::is_alphabetic)
}

fn is_long_mixture(run: &str) -> bool {
    run.len() >= MIN_PHRASE_LENGTH && mixes_letters_and_digits(run)
}

fn runs_of(value: &str) -> impl Iterator<Item = &str> {
    value.split(|c: char| !c.is_alphanumeric())
}

/// Whether it reads like `us-east-1`, `python3.11` or `Mixtral-8x22B`.
fn is_made_of_words(value: &str) -> bool {
    runs_of(value).all(is_word)
}

/// A short mixture, a number, or letters with at most a short number after them.
fn is_word(run: &str) -> bool {
    let letters = run.trim_end_matches(|c: char| c.is_ascii_digit());
    let has_long_number = !letters.is_empty() && run.len() - letters.len() > 4;
    run.len() <= 5 || !mixes_letters_and_digits(letters) && !has_long_number && !is_random(run)
}

fn looks_random(value: &str) -> bool {
    let is_key_character = |c: char| c.is_ascii_alphanumeric() || "+/=_-.:".contains(c);
    let is_file_name = value
        .rsplit_once('.')
        .is_some_and(|(_, end)| end.len() <= 5);
    value.chars().all(is_key_character) && !is_file_name && runs_of(value).any(is_random)
}

fn is_random(run: &str) -> bool {
    let capitals = run.chars().filter(char::is_ascii_uppercase).count();
    let has_random_case = (30..=70).contains(&(100 * capitals / run.len().max(1)));
    run.len() >= MIN_RANDOM_RUN && (mixes_letters_and_digits(run) || has_random_case)
}

/// Keys that announce themselves, by their issuer's prefix or as a bearer token.
fn marked_keys_in(text: &str) -> Vec<String> {
    static MARKED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r"(?x-u) (?: ^ | [\s=:,;'\x22] )
              (?: Bearer \s+ ( [\w.~+/=-]{8,} )
                | ( (?: sk[-_] | gh[opsur]_ | github_pat_ | glpat- | xox[a-z]- | xai- | gsk_ | hf_
                      | npm_ | pypi- | AKIA | ASIA | AIza | eyJ ) [\w.-]{16,} ) )",
        )
        .expect("a valid pattern")
    });
    let mut found = Vec::new();
    if text.len() < MIN_PHRASE_LENGTH {
        return found;
    }
    for captures in MARKED.captures_iter(text) {
        let (_, [key]) = captures.extract();
        // `npm_config_registry_url` has a prefix too.
        let is_identifier = key.chars().all(|c| c.is_ascii_lowercase() || c == '_');
        if !is_identifier {
            found.push(key.to_owned());
        }
    }
    found
}

fn addresses_in(text: &str) -> impl Iterator<Item = Url> {
    let words = text.split(|c: char| c.is_whitespace() || c == '"' || c == '\'');
    words.filter_map(|word| {
        let (before, _) = word.split_once("://")?;
        let start = before.rfind('=').map_or(0, |at| at + 1);
        Url::parse(&word[start..]).ok()
    })
}

/// The password, a token in the user's place, and keys in the query.
fn in_parts_of_address(url: &Url) -> Vec<String> {
    let mut found = Vec::new();
    let password = url.password().unwrap_or_default();
    found.extend(in_key(password));
    found.extend(in_key(&decoded(password)));
    if looks_random(url.username()) {
        found.push(url.username().to_owned());
    }
    for (name, value) in url.query_pairs() {
        if is_secret(hint_of(&name), &value) {
            found.push(value.into_owned());
        }
    }
    found
}

fn keys_in_path(url: &Url) -> Vec<String> {
    let segments = url.path().split('/');
    segments
        .filter(|segment| looks_random(segment))
        .map(str::to_owned)
        .collect()
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    const RANDOM: &str = "Zq81mX0aLp52Vt7RkB3nYw94";

    #[test]
    fn a_key_is_known_by_its_shape_or_by_its_name() {
        for (name, value) in [
            ("ANYTHING", RANDOM),
            ("ANYTHING", "3f9a0c1d5e7b2a48c6d0e1f2a3b4c5d6"),
            ("SOME_ID", "sk-dummy-0123456789abcdef"),
            ("LAB_KEY", "a1b2c3d4e5"),
            ("DB_PASSWORD", "hunter2hunter2"),
            ("MY_TOKEN", "correct horse battery staple"),
            ("AWS_SECRET_ACCESS_KEY", "/Zq81mX0aLp52Vt7RkB3nYw94/x"),
        ] {
            assert_eq!(in_variable(name, value), [value], "{name}");
        }
    }

    #[test]
    fn a_key_is_found_inside_a_longer_value() {
        for value in [
            format!("postgres://app:{RANDOM}@db/app"),
            format!("https://host/v1?key={RANDOM}"),
            format!("Authorization: Bearer {RANDOM}"),
        ] {
            assert!(in_variable("X", &value).contains(&RANDOM.into()), "{value}");
        }
    }

    #[test]
    fn ordinary_values_are_left_alone_even_when_passed_to_programs() {
        for (name, value) in [
            ("GITHUB_SHA", "7a16e99f0c1d5e7b2a48c6d0e1f2a3b4c5d6e7f8"),
            ("PWD", "/tmp/Zq81mX0aLp52Vt7RkB3nYw94"),
            ("GOOGLE_APPLICATION_CREDENTIALS", "/etc/keys/account.json"),
            ("SMALL", "claude-haiku-4-5-20251001"),
            ("WEIGHTS", "mistralai/Mixtral-8x22B-Instruct-v0.1"),
            ("ZONE", "us-east-1"),
            ("RUNTIME", "python3.11"),
            ("SORT_KEY", "created_at"),
            ("GREETING", "internationalization"),
            ("DB_PASSWORD", "password"),
            ("DATABASE", "postgres://postgres:postgres@localhost/app"),
        ] {
            assert_eq!(in_passed_variable(name, value), [""; 0], "{name}");
        }
        assert_eq!(in_variable("SORT_KEY", "created_at_descending"), [""; 0]);
        assert_eq!(in_key("not-needed"), [""; 0]);
    }

    #[test]
    fn a_passed_variable_needs_less_to_count_as_a_key() {
        for value in ["a1b2c3d4e5", "k3y-4-this-test-only"] {
            assert_eq!(in_variable("LAB", value), [""; 0]);
            assert_eq!(in_passed_variable("LAB", value), [value]);
        }
    }

    #[test]
    fn keys_are_found_in_a_command_line() {
        for line in [
            "run --api-key open-sesame-7",
            "run --token=open-sesame-7 x",
            "sh -c 'MY_SECRET=\"open-sesame-7\" run'",
            "curl -H 'x-api-key: open-sesame-7'",
            "curl -H 'Authorization: Bearer open-sesame-7'",
            "run --url=https://me:open-sesame-7@host/v1",
        ] {
            let found = in_command_line(line);
            assert!(found.contains(&"open-sesame-7".into()), "{line}");
        }
        assert_eq!(in_command_line(&format!("run {RANDOM}")), [RANDOM]);
        let harmless = "python3 ./m.py --max-tokens 4096 --token $TOKEN --key-file keys/a1b2c3d4e5";
        assert_eq!(in_command_line(harmless), [""; 0]);
    }
}
