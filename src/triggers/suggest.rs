//! Races better descriptions, and tests the winner on queries that took no part. It changes no file.

use std::collections::HashMap;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use super::{Loaded, TriggerTest};
use crate::eval::Lab;
use crate::formats;
use crate::formats::json::plain;
use crate::model::budget::Account;
use crate::model::{Halt, Model, Request};
use crate::race::{Aim, Decision, Evidence, Pace, Rule, Sample, Trial};
use crate::stats::{self, Grid, Paired, Tally};
use crate::suite::{Case, Side, split};
use crate::text;

const PROPOSALS: usize = 6;
const ROUND: usize = 5;
const FINAL_REPEATS: usize = 3;
const MAX_CHARS: usize = 1024;
const PACE: Pace = Pace {
    per_iteration: 20.0,
    proposal: 5.0,
};

#[derive(Serialize)]
pub struct Suggestion {
    pub description: String,
    /// The share of right decisions, before and after.
    pub test: Paired,
    /// False if there were too few queries to hold any back.
    pub is_sealed: bool,
}

struct Contest<'a> {
    lab: &'a Lab,
    account: &'a Account,
    test: &'a TriggerTest,
    train: Vec<usize>,
    evidence: Evidence,
}

/// `None` if no description beat the present one. `runs` are the present one's results.
pub async fn suggest(
    lab: &Lab,
    account: &Account,
    test: &TriggerTest,
    writer: &Model,
    runs: &[(usize, Loaded)],
) -> Result<Option<Suggestion>> {
    let cases: Vec<Case> = test
        .queries
        .iter()
        .map(|query| Case {
            input: query.query.clone(),
            ..Case::default()
        })
        .collect();
    let sides = split::sides(&cases, &HashMap::new());
    let (train, sealed): (Vec<usize>, Vec<usize>) =
        (0..cases.len()).partition(|&query| sides[query] == Side::Train);
    // Misses and false alarms are separate checks, if there are queries of both kinds.
    let kind = |query: usize| {
        usize::from(test.queries[query].should_trigger != test.queries[train[0]].should_trigger)
    };
    let evidence = Evidence::new(train.iter().map(|&query| vec![kind(query)]).collect());
    let mut contest = Contest {
        lab,
        account,
        test,
        train,
        evidence,
    };
    contest.evidence.observe(
        &runs
            .iter()
            .filter_map(|(query, loaded)| contest.sample(*query, loaded))
            .collect::<Vec<_>>(),
    );

    let (first, before_search) = (test.skill.document().description(), account.room()?);
    let (mut best, mut tried) = (first.clone(), vec![first.clone()]);
    for _ in 0..PROPOSALS {
        contest.recheck(&best).await?;
        let shown = contest.evidence.failures_to_show();
        let room = account.room()?;
        // The rest is for the final test.
        if shown.is_empty()
            || room.usd < before_search.usd / 2.0
            || room.calls < before_search.calls / 2.0
        {
            break;
        }
        let Some(description) = contest
            .propose(writer, &best, &shown, &tried)
            .await?
            .filter(|new| !tried.contains(new))
        else {
            continue;
        };
        if contest.wins(&description, shown).await? {
            best = description.clone();
        }
        tried.push(description);
    }
    if best == first {
        return Ok(None);
    }
    let queries = if sealed.is_empty() {
        &contest.train
    } else {
        &sealed
    };
    let (before, after) = (
        contest.grid(&first, queries).await?,
        contest.grid(&best, queries).await?,
    );
    Ok(
        stats::paired_in_groups(&before, &after, &split::near_duplicates(&cases)).map(|test| {
            Suggestion {
                description: best,
                test,
                is_sealed: !sealed.is_empty(),
            }
        }),
    )
}

impl Contest<'_> {
    fn is_right(&self, query: usize, loaded: &Loaded) -> Option<bool> {
        self.test
            .fired(loaded)
            .map(|fired| fired == self.test.queries[query].should_trigger)
    }

    fn sample(&self, query: usize, loaded: &Loaded) -> Option<Sample> {
        Some(Sample {
            id: query as i64,
            case: self.train.iter().position(|&known| known == query)?,
            results: vec![self.is_right(query, loaded)],
        })
    }

    fn text_with(&self, description: &str) -> String {
        self.test
            .skill
            .document()
            .with_field("description", description)
    }

    async fn propose(
        &self,
        writer: &Model,
        current: &str,
        shown: &[i64],
        tried: &[String],
    ) -> Result<Option<String>> {
        let mistake = |&query: &i64| {
            let query = &self.test.queries[query as usize];
            format!(
                "{}: {}\n",
                if query.should_trigger {
                    "Should load it, but did not"
                } else {
                    "Should not load it, but did"
                },
                text::one_line(&query.query, 600)
            )
        };
        let prompt = format!(
            "An agent decides whether to load a skill from its description alone.\n\nThe skill:\n{}\n\nIts description:\n{}\n\nThe agent's mistakes:\n{}\n\n\
             Descriptions tried so far:\n{}\n\nWrite a better description of at most {MAX_CHARS} characters: what the skill does, when to use it, and when not. \
             Name kinds of request; do not quote these ones. Reply with one JSON object: {{\"description\": \"...\"}}",
            text::fenced(
                &text::clip(self.test.skill.document().body.trim(), 6000),
                ""
            ),
            text::fenced(current, ""),
            text::fenced(&shown.iter().map(mistake).collect::<String>(), ""),
            text::fenced(&tried.join("\n"), ""),
        );
        let (schema, seed) = (
            Some(formats::json::object_schema(
                json!({"description": {"type": "string"}}),
            )),
            self.account.calls() as u32,
        );
        let answer = writer
            .ask(
                self.account,
                None,
                &Request {
                    prompt,
                    schema,
                    seed,
                    ..Request::default()
                },
            )
            .await?;
        let description = answer.ok().and_then(|reply| {
            formats::json::objects(&reply.text)
                .iter()
                .find_map(|object| object.get("description").map(plain))
        });
        Ok(description
            .map(|new| text::one_line(&new, usize::MAX))
            .filter(|new| (1..=MAX_CHARS).contains(&new.chars().count())))
    }

    /// Asks the best description about the queries that only others were seen to get wrong.
    async fn recheck(&mut self, best: &str) -> Result<(), Halt> {
        let places = self.evidence.cases_to_recheck(self.test.repeats_differ());
        if !places.is_empty() {
            let samples = self.run(&self.text_with(best), &places).await?;
            self.evidence.observe(&samples);
        }
        Ok(())
    }

    /// Runs training queries, given by their place among those.
    async fn run(&self, text: &str, places: &[usize]) -> Result<Vec<Sample>, Halt> {
        let queries: Vec<usize> = places.iter().map(|&place| self.train[place]).collect();
        let results = self
            .test
            .probe(self.lab, self.account, text, &queries)
            .await?;
        let pairs = queries.iter().zip(&results);
        Ok(pairs
            .filter_map(|(&query, loaded)| self.sample(query, loaded))
            .collect())
    }

    async fn wins(&mut self, description: &str, shown: Vec<i64>) -> Result<bool, Halt> {
        let (mut trial, text) = (
            Trial::new(
                &self.evidence,
                Rule::Race,
                Aim {
                    shown,
                    is_on_all_cases: self.train.len() == self.test.queries.len(),
                    ..Aim::default()
                },
            ),
            self.text_with(description),
        );
        let decision = loop {
            let round = trial.next_round(&self.evidence, ROUND, self.test.repeats_differ());
            let samples = self.run(&text, &round).await?;
            trial.observe(&self.evidence, &samples);
            if let Some(decision) = trial
                .decide(&self.evidence, PACE)
                .or_else(|| round.is_empty().then(|| trial.decide_now(&self.evidence)))
            {
                break decision;
            }
        };
        let is_kept = decision == Decision::Keep && trial.tally().is_trustworthy();
        self.evidence.conclude(trial, is_kept);
        Ok(is_kept)
    }

    async fn grid(&self, description: &str, queries: &[usize]) -> Result<Grid> {
        let mut grid = vec![vec![Tally::default()]; self.test.queries.len()];
        for (query, loaded) in self
            .test
            .measure(
                self.lab,
                self.account,
                &self.text_with(description),
                queries,
                FINAL_REPEATS,
            )
            .await?
        {
            grid[query][0].add(self.is_right(query, &loaded));
        }
        Ok(grid)
    }
}
