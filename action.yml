name: skillrace
description: Scores agent skills, and fails on a regression that the data supports.

inputs:
  skills:
    description: Skills, or folders of them, one a line.
    default: .
  command:
    description: eval or verify.
    default: eval
  against:
    description: A git revision. Only the skills changed since it are scored, and each is compared with it.
    default: ""
  min-score:
    description: Fail under this score.
    default: ""
  budget:
    description: The most to spend, in USD.
    default: "5"
  trust-project:
    description: Agree to what skillrace.toml asks for. Set it only where everyone who can change that file may have your keys.
    default: "false"

runs:
  using: composite
  steps:
    - id: source
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        echo "hash=$(find Cargo.* src evals/templates -type f | sort | xargs shasum | shasum | cut -c1-16)" >>"$GITHUB_OUTPUT"
    - id: cache
      uses: actions/cache@v4
      with:
        path: ${{ runner.temp }}/skillrace
        key: skillrace-${{ runner.os }}-${{ runner.arch }}-${{ steps.source.outputs.hash }}
    - if: steps.cache.outputs.cache-hit != 'true'
      shell: bash
      run: cargo install --locked --path "$GITHUB_ACTION_PATH" --root "$RUNNER_TEMP/skillrace"
    - shell: bash
      env:
        SKILLS: ${{ inputs.skills }}
        COMMAND: ${{ inputs.command }}
        AGAINST: ${{ inputs.against }}
        MIN_SCORE: ${{ inputs.min-score }}
        BUDGET: ${{ inputs.budget }}
        SKILLRACE_TRUST_PROJECT: ${{ inputs.trust-project }}
      run: PATH="$RUNNER_TEMP/skillrace/bin:$PATH" "$GITHUB_ACTION_PATH/scripts/action.sh"
