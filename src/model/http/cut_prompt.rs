//! Notices that a server has dropped part of a prompt without saying so, as Ollama does with one
//! that is longer than its context. The only sign is the count of prompt tokens.

use crate::model::request::Request;

/// Prose has about 4.3 characters a token, and code fewer.
const MOST_CHARS_A_TOKEN: f64 = 5.5;
/// The same for Chinese, Japanese and Korean, whose characters start here.
const MOST_WIDE_CHARS_A_TOKEN: f64 = 2.0;
const FIRST_WIDE_CHAR: char = '\u{2e80}';
/// A cut prompt has the length of a context or half of one, give or take a few tokens.
const SMALLEST_CONTEXT: u64 = 2048;
const SLACK: u64 = 16;

/// Why the answer cannot be used, if the model saw only `counted` tokens of a longer prompt.
pub fn cause(request: &Request, counted: u64, is_ollama: bool) -> Option<String> {
    // Other servers may count only what was not cached, so there the count must look like a limit.
    let looks_like_a_limit =
        (0..10).any(|power| counted.abs_diff(SMALLEST_CONTEXT << power) <= SLACK);
    if counted == 0 || !(looks_like_a_limit || is_ollama) {
        return None;
    }
    let fewest = fewest_tokens(&request.system) + fewest_tokens(&request.prompt);
    let is_far_below = fewest > 1.5 * counted.max(SMALLEST_CONTEXT / 2) as f64;
    let is_cut = is_far_below || looks_like_a_limit && fewest > counted as f64;
    is_cut.then(|| {
        // Room for the prompt at its longest, and for the answer.
        let context = (request.bytes() / 2 + 4096).next_power_of_two();
        format!(
            "the server cut the prompt to {counted} tokens, of {fewest:.0} or more, so the model \
             did not see it all. Give it a longer context; for Ollama, restart it with \
             OLLAMA_CONTEXT_LENGTH={context}"
        )
    })
}

/// Fewer tokens than a tokenizer makes of any ordinary text.
fn fewest_tokens(text: &str) -> f64 {
    let mut tokens = 0.0;
    let mut previous = None;
    for character in text.chars() {
        // A run of spaces or dashes may be one token.
        if previous != Some(character) {
            let is_wide = character >= FIRST_WIDE_CHAR;
            tokens += 1.0
                / if is_wide {
                    MOST_WIDE_CHARS_A_TOKEN
                } else {
                    MOST_CHARS_A_TOKEN
                };
        }
        previous = Some(character);
    }
    tokens
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_cut(text: String, counted: u64, is_ollama: bool) -> bool {
        let request = Request {
            system: text.into(),
            ..Request::default()
        };
        cause(&request, counted, is_ollama).is_some()
    }

    #[test]
    fn a_prompt_just_over_the_context_is_noticed_in_any_script() {
        assert!(is_cut(
            "Keep it on the top shelf. ".repeat(640),
            2050,
            false
        ));
        assert!(is_cut("把它放在最上层。".repeat(700), 2050, false));
        assert!(is_cut(
            "Keep it on the top shelf. ".repeat(4000),
            3000,
            true
        ));
    }

    #[test]
    fn a_whole_prompt_that_is_as_long_as_a_context_passes() {
        assert!(!is_cut(
            "Keep it on the top shelf. ".repeat(340),
            2050,
            true
        ));
        assert!(!is_cut(
            format!("| a |{}|\n", "-".repeat(80)).repeat(400),
            2050,
            true
        ));
        assert!(!is_cut(
            "Keep it on the top shelf. ".repeat(4000),
            30,
            false
        ));
    }
}
