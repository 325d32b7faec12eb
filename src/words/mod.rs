//! Text as words and tokens, for counting and comparing.

pub mod similar;

/// A rough count that needs no tokenizer: four bytes a token.
pub fn tokens(text: &str) -> usize {
    text.len().div_ceil(4)
}

/// With each accent written one way, whichever way the text had it.
pub fn composed(text: &str) -> std::borrow::Cow<'_, str> {
    icu_normalizer::ComposingNormalizerBorrowed::new_nfc().normalize(text)
}

/// Lower-case words, without punctuation. In scripts written without spaces, each character is a word.
pub fn split(text: &str) -> Vec<String> {
    let mut words = vec![String::new()];
    for c in composed(text).chars() {
        let alone =
            c.is_alphabetic() && matches!(c, '\u{2e80}'..='\u{9fff}' | '\u{e00}'..='\u{eff}');
        if alone {
            words.push(c.into());
        }
        match words.last_mut() {
            Some(word) if c.is_alphanumeric() && !alone => word.extend(c.to_lowercase()),
            Some(word) if word.is_empty() => {}
            _ => words.push(String::new()),
        }
    }
    words.retain(|word| !word.is_empty());
    words
}
