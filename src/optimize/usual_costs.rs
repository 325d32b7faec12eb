//! What a run's calls will cost and take before any has been made: from the store's measurements of
//! this skill where it has them, and else from the size of the prompts.

use std::collections::BTreeMap;

use anyhow::Result;

use super::forecast::Latency;
use super::pacing::Cost;
use super::record::Run;
use crate::eval::{Evaluator, Rollout, Scores};
use crate::model::{Model, Usage};
use crate::store::{JobId, Kind, Spend, Store};
use crate::text::{plural, usd};
use crate::words;

// Guesses for a reasoning model at its default effort. Outputs include the reasoning.
const ANSWER_TOKENS: u64 = 1000;
const VERDICT_TOKENS: u64 = 550;
const PROPOSAL_TOKENS: u64 = 1500;
/// What the judge and the proposer are given beside the case and the skill.
const JUDGE_PROMPT_TOKENS: u64 = 900;
const PROPOSER_PROMPT_TOKENS: u64 = 3500;
const SECONDS_A_CALL: f64 = 20.0;
const SECONDS_A_PROGRAM: f64 = 60.0;
/// A program is guessed to use this share of its allowance.
const SHARE_OF_ALLOWANCE: f64 = 0.3;
const SHORTEST_CACHED_TOKENS: u64 = 1024;
/// Each version is written to the cache once, and then read by about this many rollouts.
const ROLLOUTS_A_VERSION: u64 = 12;
const MAX_MEASURED: usize = 200;

pub struct UsualCosts {
    pub rollout: Cost,
    pub proposal: Cost,
    pub latency: Latency,
    /// No rollout can cost less, as far as that is known.
    pub least_rollout_usd: f64,
    /// The skill's scores in the earlier job.
    pub scores: Option<Scores>,
    pub assumptions: Vec<String>,
}

/// One earlier job's outputs from the same model.
struct Measured {
    scores: Scores,
    seconds: f64,
    is_same_skill: bool,
    /// Only of the roles that had the same model as they have now.
    spend: BTreeMap<String, Spend>,
}

impl UsualCosts {
    pub fn of(store: &Store, evaluator: &Evaluator, proposer: Option<&Model>) -> Result<Self> {
        let measured = Measured::newest(store, evaluator, proposer)?;
        let skill_tokens = words::tokens(evaluator.working_copy().prompt()) as u64;
        let case_tokens = usual_case_tokens(evaluator);
        let earlier = |role: &str| {
            measured
                .as_ref()?
                .spend
                .get(role)
                .filter(|spend| spend.calls > 0)
        };

        let mut answer = usage(skill_tokens + case_tokens, ANSWER_TOKENS);
        if let Some(Measured {
            scores,
            is_same_skill,
            ..
        }) = &measured
        {
            answer.output = scores.output_tokens / scores.outputs as u64;
            if *is_same_skill {
                answer.input = scores.input_tokens / scores.outputs as u64;
            }
        }
        let model = &evaluator.model;
        let mut rollout_usd = price(model, cached(answer, skill_tokens), earlier("model"));
        let mut least_rollout_usd = least_price(model, skill_tokens, earlier("model"));
        if let Some(judge) = &evaluator.judge {
            let guess = usage(JUDGE_PROMPT_TOKENS + case_tokens, VERDICT_TOKENS);
            rollout_usd += price(
                judge,
                earlier("judge").map_or(guess, a_call_of),
                earlier("judge"),
            );
            least_rollout_usd += least_price(judge, 0, earlier("judge"));
        }
        let guess = usage(PROPOSER_PROMPT_TOKENS + skill_tokens, PROPOSAL_TOKENS);
        let proposal_usd = proposer.map_or(0.0, |proposer| {
            price(
                proposer,
                earlier("proposer").map_or(guess, a_call_of),
                earlier("proposer"),
            )
        });

        let guess = if model.runs_tasks() {
            SECONDS_A_PROGRAM
        } else {
            SECONDS_A_CALL
        };
        let seconds = measured
            .as_ref()
            .map(|it| it.seconds)
            .filter(|&seconds| seconds > 0.0)
            .unwrap_or(guess);
        let judges = f64::from(evaluator.judge.is_some());
        let proposers = f64::from(proposer.is_some());
        Ok(Self {
            rollout: Cost {
                usd: rollout_usd,
                calls: 1.0 + judges,
                seconds: seconds / model.concurrency() as f64,
            },
            proposal: Cost {
                usd: proposal_usd,
                calls: proposers,
                seconds: proposers * seconds,
            },
            latency: Latency {
                model: seconds,
                judge: judges * seconds,
                proposer: proposers * seconds,
                concurrency: model.concurrency(),
            },
            least_rollout_usd,
            assumptions: assumptions(model, measured.as_ref(), answer, seconds),
            scores: measured.map(|it| it.scores),
        })
    }
}

fn assumptions(
    model: &Model,
    measured: Option<&Measured>,
    answer: Usage,
    seconds: f64,
) -> Vec<String> {
    let source = match measured {
        Some(it) => format!(
            "as measured on {} of an earlier job",
            plural(it.scores.outputs, "output")
        ),
        None => "which is a guess; `skillrace eval` would measure it".into(),
    };
    let mut lines = Vec::new();
    if model.runs_tasks() {
        lines.push(format!(
            "A call of {} takes {seconds:.0} s and costs what is shown, {source}.",
            model.name
        ));
        let allowance = usd(model.headroom_usd());
        lines.push(format!("It reserves {allowance}. On a subscription it costs nothing, and --max-calls is the limit."));
    } else {
        let Usage { input, output, .. } = answer;
        lines.push(format!("An answer takes {input} tokens in, {output} out with its reasoning, and {seconds:.0} s, {source}."));
        lines.push("The provider caches the skill and has room on its flex tier, where it offers those. Flex can take minutes a call.".into());
    }
    lines.push(
        "The run does not reach its target early, and its races are of the usual length.".into(),
    );
    lines
}

fn usual_case_tokens(evaluator: &Evaluator) -> u64 {
    let cases = &evaluator.suite.cases;
    let tokens: usize = cases.iter().map(|case| words::tokens(&case.input)).sum();
    (tokens / cases.len().max(1)) as u64
}

fn usage(input: u64, output: u64) -> Usage {
    Usage {
        input,
        output,
        ..Usage::default()
    }
}

fn a_call_of(spend: &Spend) -> Usage {
    usage(
        (spend.input_tokens / spend.calls) as u64,
        (spend.output_tokens / spend.calls) as u64,
    )
}

/// The same call, with its share of writing the skill to the cache and reading it from there.
fn cached(mut usage: Usage, skill_tokens: u64) -> Usage {
    let prefix = skill_tokens.min(usage.input);
    if prefix >= SHORTEST_CACHED_TOKENS {
        usage.cache_written = prefix / ROLLOUTS_A_VERSION;
        usage.cached = prefix - usage.cache_written;
    }
    usage
}

/// Tokens are priced anew, since the earlier job may have been on another tier.
fn price(model: &Model, mut usage: Usage, earlier: Option<&Spend>) -> f64 {
    usage.output = usage.output.min(model.sampling.max_tokens.into());
    match earlier {
        Some(spend) if model.runs_tasks() => spend.usd / spend.calls as f64,
        None if model.runs_tasks() => SHARE_OF_ALLOWANCE * model.headroom_usd(),
        _ => model.expected_usd(&usage).unwrap_or(0.0),
    }
}

/// Half of what was measured, or else of reading the skill from the cache.
fn least_price(model: &Model, skill_tokens: u64, earlier: Option<&Spend>) -> f64 {
    if earlier.is_none() && model.runs_tasks() {
        return 0.0;
    }
    let call = earlier.map_or(usage(skill_tokens, 0), a_call_of);
    0.5 * price(model, cached(call, skill_tokens), earlier)
}

impl Measured {
    fn newest(
        store: &Store,
        evaluator: &Evaluator,
        proposer: Option<&Model>,
    ) -> Result<Option<Self>> {
        for job in store.jobs_of(&evaluator.skill.key(), None)? {
            let is_plain = matches!(job.kind, Kind::Run | Kind::Eval | Kind::Verify);
            if is_plain
                && job.has_outputs
                && let Some(mut measured) = Self::of_job(store, job.id, evaluator)?
            {
                let run = (job.kind == Kind::Run)
                    .then(|| store.state::<Run>(job.id))
                    .transpose()?;
                if run.flatten().and_then(|run| run.proposer) != proposer.map(|it| it.name.clone())
                {
                    measured.spend.remove("proposer");
                }
                return Ok(Some(measured));
            }
        }
        Ok(None)
    }

    fn of_job(store: &Store, job: JobId, evaluator: &Evaluator) -> Result<Option<Self>> {
        let today = evaluator.working_copy();
        let mut measured = Self {
            scores: Scores::new("", &evaluator.suite),
            seconds: 0.0,
            is_same_skill: false,
            spend: store.spend_by_role(job)?,
        };
        for rollout in store.first_rollouts::<Rollout>(job, MAX_MEASURED)? {
            let is_alike = rollout.model == evaluator.model.name
                && rollout.tuning == evaluator.model.tuning
                && rollout.suite_hash == evaluator.suite_hash;
            let Some(output) = rollout.output.as_ref().filter(|_| is_alike) else {
                continue;
            };
            if rollout.judge != evaluator.judge.as_ref().map(|judge| judge.name.clone()) {
                measured.spend.remove("judge");
            }
            measured.is_same_skill |= rollout.skill_hash == *evaluator.hash_of(&today);
            measured.seconds += output.seconds;
            measured.scores.add(&rollout, &evaluator.suite);
        }
        let outputs = measured.scores.outputs;
        measured.seconds /= outputs as f64;
        Ok((outputs > 0).then_some(measured))
    }
}
