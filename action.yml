name: skillrace
description: Scores agent skills, and fails on a regression that the data supports.

inputs:
  skills:
    description: Skills, or folders of them, one a line.
    default: .
  command:
    description: eval, verify, or build, which only fills the cache.
    default: eval
  against:
    description: For eval, a git revision. Only the skills changed since it are scored, and each is compared with it.
    default: ""
  min-score:
    description: For eval, fail under this score.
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
      uses: actions/cache/restore@v6
      with:
        path: ${{ runner.temp }}/skillrace
        key: skillrace-${{ runner.os }}-${{ runner.arch }}-${{ steps.source.outputs.hash }}
    - if: steps.cache.outputs.cache-hit != 'true'
      shell: bash
      run: cargo install --locked --path "$GITHUB_ACTION_PATH" --root "$RUNNER_TEMP/skillrace"
    # Saved now, since the usual save at the end is skipped when the gate fails.
    - if: steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v6
      with:
        path: ${{ runner.temp }}/skillrace
        key: ${{ steps.cache.outputs.cache-primary-key }}
    - if: inputs.command != 'build'
      shell: bash
      env:
        SKILLS: ${{ inputs.skills }}
        COMMAND: ${{ inputs.command }}
        AGAINST: ${{ inputs.against }}
        MIN_SCORE: ${{ inputs.min-score }}
        BUDGET: ${{ inputs.budget }}
        SKILLRACE_TRUST_PROJECT: ${{ inputs.trust-project }}
      run: PATH="$RUNNER_TEMP/skillrace/bin:$PATH" "$GITHUB_ACTION_PATH/scripts/action.sh"
