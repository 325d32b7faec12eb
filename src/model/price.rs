//! What tokens cost. `scripts/update_prices.py` writes the bundled table.

use std::sync::LazyLock;

use regex::Regex;

use super::reply::Usage;
use super::request::Request;
use crate::settings::PriceEntry;
use crate::text;

/// Tokens that a provider adds around the messages.
const WRAPPING_TOKENS: usize = 512;
/// Above what any main provider counts for one picture.
const IMAGE_TOKENS: usize = 50_000;

/// USD per million tokens, for prompts of `from` tokens or more.
#[derive(Clone, Copy, Default)]
struct Tier {
    from: u64,
    input: f64,
    output: f64,
    cached: f64,
    cache_write: f64,
}

impl Tier {
    /// `None` if this line of the bundled table is about another model.
    fn in_line(line: &str, provider: &str, model: &str) -> Option<Self> {
        let mut cells = line.strip_prefix(provider)?.strip_prefix('\t')?.split('\t');
        cells.next()?.split(' ').find(|name| *name == model)?;
        let mut numbers = cells.map_while(|cell| cell.parse::<f64>().ok());
        Some(Self {
            from: numbers.next()? as u64,
            input: numbers.next()?,
            output: numbers.next()?,
            cached: numbers.next()?,
            cache_write: numbers.next()?,
        })
    }
}

/// The default costs nothing.
#[derive(Clone, Default)]
pub struct Price {
    tiers: Vec<Tier>,
    /// Whether it is from the user's settings.
    is_stated: bool,
}

impl From<PriceEntry> for Price {
    fn from(entry: PriceEntry) -> Self {
        let tier = Tier {
            from: 0,
            input: entry.input.0,
            output: entry.output.0,
            cached: entry.cached_input.unwrap_or(entry.input).0,
            cache_write: entry.cache_write.unwrap_or(entry.input).0,
        };
        Self {
            tiers: vec![tier],
            is_stated: true,
        }
    }
}

impl Price {
    /// A dated snapshot that is not listed costs what its model does.
    pub fn bundled(provider: &str, model: &str) -> Option<Self> {
        static DATE: LazyLock<Regex> =
            LazyLock::new(|| text::pattern(r"-(\d{8}|\d{4}-\d\d-\d\d|latest)$"));
        let model = model.to_lowercase();
        Self::listed(provider, &model).or_else(|| Self::listed(provider, &DATE.replace(&model, "")))
    }

    fn listed(provider: &str, model: &str) -> Option<Self> {
        let tiers: Vec<Tier> = include_str!("prices.tsv")
            .lines()
            .filter_map(|line| Tier::in_line(line, provider, model))
            .collect();
        (!tiers.is_empty()).then_some(Self {
            tiers,
            is_stated: false,
        })
    }

    fn tier(&self, input_tokens: u64) -> Tier {
        self.tiers
            .iter()
            .rfind(|tier| tier.from <= input_tokens)
            .copied()
            .unwrap_or_default()
    }

    pub fn is_free(&self) -> bool {
        self.tiers
            .iter()
            .all(|tier| tier.input + tier.output == 0.0)
    }

    pub fn has_cheap_cache(&self) -> bool {
        self.tier(0).cached < self.tier(0).input
    }

    pub fn charges_cache_writes(&self) -> bool {
        self.tier(0).cache_write > self.tier(0).input
    }

    /// What a call is charged, or `None` if its usage does not tell.
    ///
    /// The provider's own figure knows more than a bundled price. But a proxy that knows no prices
    /// reports zero, and no budget would bind if such a figure could undercut the user's price.
    pub fn of(&self, usage: &Usage) -> Option<f64> {
        let counted = self.of_tokens(usage);
        let has_counts = usage.input > 0 || usage.output > 0;
        match usage.reported_usd {
            Some(reported) if reported > 0.0 && self.is_stated => Some(reported.max(counted)),
            Some(reported) if reported > 0.0 => Some(reported),
            _ if has_counts || self.is_free() => Some(counted),
            _ => None,
        }
    }

    fn of_tokens(&self, usage: &Usage) -> f64 {
        let tier = self.tier(usage.input);
        let uncached = usage
            .input
            .saturating_sub(usage.cached)
            .saturating_sub(usage.cache_written);
        let millionths = uncached as f64 * tier.input
            + usage.cached as f64 * tier.cached
            + usage.cache_written as f64 * tier.cache_write
            + usage.output as f64 * tier.output;
        millionths / 1e6
    }

    /// No tokenizer makes more than one token of a byte.
    pub fn worst_case(&self, request: &Request, max_tokens: u32) -> f64 {
        let schema = request
            .schema
            .as_ref()
            .map_or(0, |schema| schema.to_string().len());
        let input = (request.system.len()
            + request.prompt.len()
            + schema
            + WRAPPING_TOKENS
            + request.images.len() * IMAGE_TOKENS) as u64;
        let tier = self.tier(input);
        (input as f64 * tier.input.max(tier.cache_write).max(tier.cached)
            + f64::from(max_tokens) * tier.output)
            / 1e6
    }
}

pub fn no_price(name: &str) -> String {
    format!(
        "`{name}` has no known price, so the budget could not be held. Add its price in USD per \
         million tokens to skillrace.toml:\n\n[prices.{name:?}]\ninput = 3.0\noutput = 15.0\n"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cached_tokens_and_long_prompts_have_their_own_prices() {
        let tier = |from, input| Tier {
            from,
            input,
            output: 10.0,
            cached: input / 10.0,
            cache_write: input * 1.25,
        };
        let price = Price {
            tiers: vec![tier(0, 2.0), tier(2000, 4.0)],
            is_stated: false,
        };
        let usage = Usage {
            input: 1000,
            cached: 500,
            cache_written: 400,
            output: 100,
            reported_usd: None,
        };
        assert!((price.of_tokens(&usage) - (200.0 + 100.0 + 1000.0 + 1000.0) / 1e6).abs() < 1e-12);
        assert!(
            (price.of_tokens(&Usage {
                input: 3000,
                ..Usage::default()
            }) - 0.012)
                .abs()
                < 1e-12
        );
        assert_eq!(
            price.of(&Usage {
                reported_usd: Some(0.5),
                ..usage
            }),
            Some(0.5)
        );
    }

    #[test]
    fn a_dated_name_is_found_but_a_mere_prefix_is_not() {
        assert!(
            Price::bundled("anthropic", "claude-haiku-4-5-20251001")
                .is_some_and(|price| !price.is_free())
        );
        assert!(Price::bundled("openai", "gpt-5-mini-ultra").is_none());
    }
}
