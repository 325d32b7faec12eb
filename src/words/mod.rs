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

/// Lower-case words, without punctuation. In scripts without spaces, each character is a word.
pub fn split(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    let mut word = String::new();
    for c in composed(text).chars() {
        if c.is_alphanumeric() && !is_a_word_alone(c) {
            word.extend(c.to_lowercase());
            continue;
        }
        if !word.is_empty() {
            words.push(std::mem::take(&mut word));
        }
        if is_a_word_alone(c) {
            words.push(c.into());
        }
    }
    if !word.is_empty() {
        words.push(word);
    }
    words
}

/// Whether it is a letter of Chinese, Japanese, Thai or Lao.
fn is_a_word_alone(c: char) -> bool {
    c.is_alphabetic() && matches!(c, '\u{2e80}'..='\u{9fff}' | '\u{e00}'..='\u{eff}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_ignore_case_punctuation_and_how_an_accent_is_encoded() {
        assert_eq!(split(" Cafe\u{301}, No.5!"), ["café", "no", "5"]);
    }

    #[test]
    fn each_chinese_character_is_a_word() {
        assert_eq!(split("用git提交"), ["用", "git", "提", "交"]);
    }
}
