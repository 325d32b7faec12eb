# Copy to .github/workflows/, and replace OWNER with the owner of the skillrace repository that you use.
name: Skill gate
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read
jobs:
  # A pull request can use the default branch's cache, but not that of another pull request.
  cache:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    steps:
      - uses: OWNER/skillrace@main
        with:
          command: build
  gate:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
      - uses: OWNER/skillrace@main
        with:
          skills: skills
          against: origin/${{ github.base_ref }}
          budget: "2"
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
