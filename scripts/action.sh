#!/usr/bin/env bash
# The GitHub Action's one step. Its inputs come as variables, so that none is read as code.
set -euo pipefail

refuse() {
    echo "::error::$1" >&2
    exit 2
}
case "$COMMAND" in
eval) ;;
verify)
    [ -z "$AGAINST$MIN_SCORE" ] ||
        refuse "verify compares with earlier results, and takes no min-score or against; remove them, or use command: eval"
    ;;
*) refuse "command must be eval, verify or build" ;;
esac

arguments=("$COMMAND" --budget "$BUDGET" --markdown "$GITHUB_STEP_SUMMARY")
[ "$COMMAND" != eval ] || arguments+=(--junit skillrace-junit.xml)
[ -z "$AGAINST" ] || arguments+=(--against "$AGAINST" --changed-since "$AGAINST")
[ -z "$MIN_SCORE" ] || arguments+=(--min-score "$MIN_SCORE")
arguments+=(--)
while IFS= read -r skill; do
    [ -z "$skill" ] || arguments+=("$skill")
done <<<"$SKILLS"
exec skillrace "${arguments[@]}"
