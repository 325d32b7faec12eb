# Copy to .github/workflows/, and replace OWNER with the owner of the skillrace repository that you use.
name: Skill drift
on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:
permissions:
  contents: read
jobs:
  verify:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      # Drift is measured against earlier nights, which are in the store.
      - uses: actions/cache/restore@v6
        with:
          path: ~/.skillrace
          key: skillrace-store-${{ github.run_id }}
          restore-keys: skillrace-store-
      - uses: OWNER/skillrace@main
        with:
          command: verify
          skills: skills
          budget: "3"
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
      - if: always()
        uses: actions/cache/save@v6
        with:
          path: ~/.skillrace
          key: skillrace-store-${{ github.run_id }}
