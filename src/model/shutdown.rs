//! When a provider withdraws a model. `scripts/update_prices.py` writes the bundled table.
//!
//! A listed model is still called: a name may outlive its date, or a gateway may map it to another.

use std::fmt;

use jiff::ToSpan;
use jiff::civil::Date;

/// An earlier warning would be noise.
const DAYS_OF_NOTICE: i32 = 30;

#[derive(Clone, Debug)]
pub struct Shutdown {
    provider: &'static str,
    model: &'static str,
    date: Date,
    successor: Option<&'static str>,
}

impl Shutdown {
    pub fn of(provider: &str, model: &str) -> Option<Self> {
        let mut all = include_str!("shutdowns.tsv")
            .lines()
            .filter_map(Self::in_line);
        all.find(|it| it.provider == provider && it.model == model)
    }

    fn in_line(line: &'static str) -> Option<Self> {
        let mut cells = line.split('\t');
        Some(Self {
            provider: cells.next()?,
            model: cells.next()?,
            date: cells.next()?.parse().ok()?,
            successor: cells.next().filter(|name| *name != "-"),
        })
    }

    pub fn is_near(&self, today: Date) -> bool {
        self.date <= today.saturating_add(DAYS_OF_NOTICE.days())
    }
}

impl fmt::Display for Shutdown {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self {
            provider,
            model,
            date,
            ..
        } = self;
        write!(out, "{provider}:{model} is listed as retired from {date}")?;
        match self.successor {
            Some(successor) => write!(out, "; its successor is {provider}:{successor}"),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::price::Price;
    use crate::settings::SUGGESTED_MODEL;

    #[test]
    fn every_model_that_we_recommend_has_a_price_and_no_date() {
        let all = include_str!("shutdowns.tsv")
            .lines()
            .filter_map(Shutdown::in_line);
        let mut recommended: Vec<_> = all
            .filter_map(|it| Some((it.provider, it.successor?)))
            .collect();
        recommended.extend(SUGGESTED_MODEL.split_once(':'));
        for (provider, model) in recommended {
            assert!(Price::bundled(provider, model).is_some(), "{model}");
            assert!(Shutdown::of(provider, model).is_none(), "{model}");
        }
    }

    #[test]
    fn the_docs_name_no_model_that_has_a_date() {
        let name = crate::text::pattern(r"\b(openai|anthropic|gemini|deepseek):([\w.-]*\w)");
        let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
        let mut pages = crate::file_io::children(&root.join("docs"));
        pages.push(root.join("README.md"));
        let text: String = pages
            .iter()
            .filter_map(|it| std::fs::read_to_string(it).ok())
            .collect();
        assert!(text.contains(SUGGESTED_MODEL));
        for found in name.captures_iter(&text) {
            assert!(
                Shutdown::of(&found[1], &found[2]).is_none(),
                "{}",
                &found[0]
            );
        }
    }
}
