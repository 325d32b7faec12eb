# Copy to .github/workflows/, and replace OWNER with the owner of the skillrace repository that you use.
name: Skill gate
on: pull_request
permissions:
  contents: read
jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: OWNER/skillrace@main
        with:
          skills: skills
          against: origin/${{ github.base_ref }}
          budget: "2"
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
