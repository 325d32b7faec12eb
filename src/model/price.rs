//! What tokens cost. `scripts/update_prices.py` writes the bundled table.

use std::sync::LazyLock;

use jiff::civil::Date;
use regex::Regex;

use super::reply::{Tier, Usage};
use super::request::Request;
use crate::settings::{Api, Preset, PriceEntry, Provider};
use crate::text;

const TABLE: &str = include_str!("prices.tsv");
/// Tokens that a provider adds around the messages.
const WRAPPING_TOKENS: usize = 512;
/// Above what any main provider counts for one picture.
const IMAGE_TOKENS: usize = 50_000;
const FLEX_FACTOR: f64 = 0.5;
/// What Anthropic and OpenAI charge for writing to the cache, over the price of input.
const CACHE_WRITE_FACTOR: f64 = 1.25;
/// OpenRouter lists a model's cheapest host. Its others may be used up to this multiple.
const HOST_MARGIN: f64 = 2.0;
const DAYS_UNTIL_OLD: i32 = 120;

/// USD per million tokens, for prompts of `from` tokens or more.
#[derive(Clone, Copy, Default)]
pub struct Rates {
    from: u64,
    pub input: f64,
    pub output: f64,
    cached: f64,
    cache_write: f64,
}

impl Rates {
    fn times(self, factor: f64) -> Self {
        Self {
            from: self.from,
            input: factor * self.input,
            output: factor * self.output,
            cached: factor * self.cached,
            cache_write: factor * self.cache_write,
        }
    }
}

/// Prices that are multiples of the standard ones.
#[derive(Clone, Copy)]
struct Factors {
    /// Some of Gemini's models give no discount here.
    cached_on_flex: f64,
    priority: f64,
    /// Of the dearest host that may serve a call.
    host: f64,
}

/// The highest that any listed model has.
impl Default for Factors {
    fn default() -> Self {
        Self {
            cached_on_flex: 1.0,
            priority: 2.5,
            host: 1.0,
        }
    }
}

/// A line of the bundled table.
struct Row {
    rates: Rates,
    factors: Factors,
}

impl Row {
    /// `None` if the line is about another model.
    fn in_line(line: &str, provider: &str, model: &str) -> Option<Self> {
        let mut cells = line.strip_prefix(provider)?.strip_prefix('\t')?.split('\t');
        cells.next()?.split(' ').find(|name| *name == model)?;
        let mut numbers = cells.map_while(|cell| cell.parse::<f64>().ok());
        let rates = Rates {
            from: numbers.next()? as u64,
            input: numbers.next()?,
            output: numbers.next()?,
            cached: numbers.next()?,
            cache_write: numbers.next()?,
        };
        let factors = Factors {
            cached_on_flex: numbers.next()?,
            priority: numbers.next()?,
            host: if provider == "openrouter" {
                HOST_MARGIN
            } else {
                1.0
            },
        };
        Some(Self { rates, factors })
    }
}

/// The default costs nothing.
#[derive(Clone, Default)]
pub struct Price {
    /// By the length of the prompt, the shortest first.
    rates: Vec<Rates>,
    factors: Factors,
    /// Whether it is from the user's settings.
    is_stated: bool,
    /// Whether its provider caches only what it is told to, and charges for that.
    charges_cache_writes: bool,
}

impl From<PriceEntry> for Price {
    fn from(entry: PriceEntry) -> Self {
        let rates = Rates {
            from: 0,
            input: entry.input.0,
            output: entry.output.0,
            cached: entry.cached_input.unwrap_or(entry.input).0,
            cache_write: entry.cache_write.unwrap_or(entry.input).0,
        };
        Self {
            rates: vec![rates],
            factors: Factors::default(),
            is_stated: true,
            charges_cache_writes: rates.cache_write > rates.input,
        }
    }
}

impl Price {
    /// The price of a server's model: the user's, or else none on this machine, or else the bundled
    /// one. How it bills its tiers and its cache is known from the table in any case.
    pub fn at(provider: &Provider, model: &str, stated: Option<PriceEntry>) -> Option<Self> {
        let listed = provider
            .preset
            .and_then(|it| Self::bundled(it.into(), model));
        let is_relayed =
            provider.is(Preset::Ollama) && (model.ends_with(":cloud") || model.ends_with("-cloud"));
        let mut price = match stated {
            Some(entry) => Self::from(entry),
            None if provider.is_on_this_machine() && !is_relayed => Self::default(),
            None => return listed,
        };
        if let Some(listed) = &listed {
            price.factors = Factors {
                host: 1.0,
                ..listed.factors
            };
            price.charges_cache_writes |= listed.charges_cache_writes;
        } else if provider.is(Preset::OpenAi) {
            price.factors.cached_on_flex = FLEX_FACTOR;
        }
        price.charges_cache_writes |= provider.api == Api::Anthropic;
        if price.charges_cache_writes && stated.is_some_and(|entry| entry.cache_write.is_none()) {
            price.rates[0].cache_write *= CACHE_WRITE_FACTOR;
        }
        Some(price)
    }

    /// A dated snapshot, or a way of routing, that is not listed costs what its model does.
    pub fn bundled(provider: &str, model: &str) -> Option<Self> {
        static DECORATION: LazyLock<Regex> = LazyLock::new(|| {
            text::pattern(r"^models/|-(\d{8}|\d{4}-\d\d-\d\d|latest)$|:(nitro|floor|exacto)$")
        });
        let model = model.to_lowercase();
        if provider == "openrouter" && model.ends_with(":free") {
            return Some(Self::default());
        }
        // A deployment that is named after one of OpenAI's models is taken to be that model.
        let provider = if provider == "azure" {
            "openai"
        } else {
            provider
        };
        Self::listed(provider, &model)
            .or_else(|| Self::listed(provider, &DECORATION.replace_all(&model, "")))
    }

    fn listed(provider: &str, model: &str) -> Option<Self> {
        let rows: Vec<Row> = TABLE
            .lines()
            .filter_map(|line| Row::in_line(line, provider, model))
            .collect();
        let first = rows.first()?;
        Some(Self {
            rates: rows.iter().map(|row| row.rates).collect(),
            factors: first.factors,
            is_stated: false,
            charges_cache_writes: first.rates.cache_write > first.rates.input,
        })
    }

    /// A warning, if it is from the bundled table and that is old.
    pub fn doubt(&self, today: Date) -> Option<String> {
        let dated: Date = TABLE.strip_prefix("# ")?.split(':').next()?.parse().ok()?;
        let is_old = (today - dated).get_days() > DAYS_UNTIL_OLD;
        (is_old && !self.is_stated && !self.is_free()).then(|| {
            format!(
                "the bundled prices are from {dated}, and the budget is only as right as they are; \
                 upgrade skillrace, or set today's under [prices]"
            )
        })
    }

    /// The same model on another tier than the standard one.
    pub fn on(&self, tier: Tier) -> Self {
        let mut price = self.clone();
        for rates in &mut price.rates {
            *rates = match tier {
                Tier::Standard => *rates,
                Tier::Flex => Rates {
                    cached: rates.cached * self.factors.cached_on_flex,
                    ..rates.times(FLEX_FACTOR)
                },
                Tier::Priority => rates.times(self.factors.priority),
            };
        }
        price
    }

    fn rates_for(&self, input_tokens: u64) -> Rates {
        let applying = self.rates.iter().rfind(|rates| rates.from <= input_tokens);
        applying.copied().unwrap_or_default()
    }

    pub fn is_free(&self) -> bool {
        self.rates
            .iter()
            .all(|rates| rates.input + rates.output == 0.0)
    }

    pub fn has_cheap_cache(&self) -> bool {
        self.rates_for(0).cached < self.rates_for(0).input
    }

    pub fn charges_cache_writes(&self) -> bool {
        self.charges_cache_writes
    }

    /// What a call is charged, or `None` if its usage does not tell.
    ///
    /// The provider's own figure knows more than a bundled price. But a proxy that knows no prices
    /// reports zero, and no budget would bind if such a figure could undercut the user's price.
    pub fn of(&self, usage: &Usage) -> Option<f64> {
        let counted = self.on(usage.tier).of_tokens(usage);
        let has_counts = usage.input > 0 || usage.output > 0;
        match usage.reported_usd {
            Some(reported) if reported > 0.0 && self.is_stated => Some(reported.max(counted)),
            Some(reported) if reported > 0.0 => Some(reported),
            _ if has_counts || self.is_free() => Some(counted),
            _ => None,
        }
    }

    fn of_tokens(&self, usage: &Usage) -> f64 {
        let rates = self.rates_for(usage.input);
        let uncached = usage
            .input
            .saturating_sub(usage.cached)
            .saturating_sub(usage.cache_written);
        let millionths = uncached as f64 * rates.input
            + usage.cached as f64 * rates.cached
            + usage.cache_written as f64 * rates.cache_write
            + usage.output as f64 * rates.output;
        millionths / 1e6
    }

    /// The highest rates at which the request could be served.
    pub fn most_for(&self, request: &Request) -> Rates {
        self.rates_for(most_tokens(request))
            .times(self.factors.host)
    }

    pub fn worst_case(&self, request: &Request, max_tokens: u32) -> f64 {
        let rates = self.most_for(request);
        let input_rate = rates.input.max(rates.cache_write).max(rates.cached);
        (most_tokens(request) as f64 * input_rate + f64::from(max_tokens) * rates.output) / 1e6
    }
}

/// No tokenizer makes more than one token of a byte.
fn most_tokens(request: &Request) -> u64 {
    (request.bytes() + WRAPPING_TOKENS + request.images.len() * IMAGE_TOKENS) as u64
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
        let rates = |from, input| Rates {
            from,
            input,
            output: 10.0,
            cached: input / 10.0,
            cache_write: input * 1.25,
        };
        let price = Price {
            rates: vec![rates(0, 2.0), rates(2000, 4.0)],
            ..Price::default()
        };
        let usage = Usage {
            input: 1000,
            cached: 500,
            cache_written: 400,
            output: 100,
            ..Usage::default()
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
        assert!(Price::bundled("openai", "gpt-6-luna-ultra").is_none());
    }

    #[test]
    fn other_spellings_of_a_model_have_its_price() {
        let output = |provider, model| Price::bundled(provider, model).unwrap().rates_for(0).output;
        assert_eq!(
            output("gemini", "models/gemini-3.8-flash"),
            output("gemini", "gemini-3.8-flash")
        );
        assert_eq!(
            output("azure", "gpt-6-luna"),
            output("openai", "gpt-6-luna")
        );
        assert_eq!(
            output("openrouter", "deepseek/deepseek-v4-flash:nitro"),
            output("openrouter", "deepseek/deepseek-v4-flash")
        );
        assert_eq!(output("openrouter", "any/model:free"), 0.0);
    }

    #[test]
    fn only_a_bundled_price_grows_old() {
        let price = Price::bundled("openai", "gpt-6-luna").unwrap();
        assert!(price.doubt(Date::MAX).unwrap().contains("[prices]"));
        assert_eq!(price.doubt(Date::constant(2027, 1, 1)), None);
        assert_eq!(
            Price {
                is_stated: true,
                ..price
            }
            .doubt(Date::MAX),
            None
        );
    }
}
