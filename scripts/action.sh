#!/usr/bin/env bash
# The GitHub Action's one step. Its inputs come as variables, so that none is read as code.
set -euo pipefail

arguments=("$COMMAND" --budget "$BUDGET" --markdown "$GITHUB_STEP_SUMMARY")
[ "$COMMAND" != eval ] || arguments+=(--junit skillrace-junit.xml)
[ -z "$AGAINST" ] || arguments+=(--against "$AGAINST" --changed-since "$AGAINST")
[ -z "$MIN_SCORE" ] || arguments+=(--min-score "$MIN_SCORE")
arguments+=(--)
while IFS= read -r skill; do
    [ -z "$skill" ] || arguments+=("$skill")
done <<<"$SKILLS"
exec skillrace "${arguments[@]}"
