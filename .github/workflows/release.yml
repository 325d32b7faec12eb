name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  build:
    strategy:
      matrix:
        include:
          - { os: ubuntu-22.04, target: x86_64-unknown-linux-gnu }
          - { os: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu }
          - { os: macos-latest, target: aarch64-apple-darwin }
          - { os: macos-latest, target: x86_64-apple-darwin }
    runs-on: ${{ matrix.os }}
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
      - run: |
          rustup update stable
          rustup target add "$TARGET"
          cargo build --locked --release --target "$TARGET"
          cp "target/$TARGET/release/skillrace" .
          tar -czf "skillrace-$TARGET.tar.gz" skillrace README.md LICENSE-MIT LICENSE-APACHE NOTICE
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: skillrace-*.tar.gz
  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum skillrace-*.tar.gz >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes skillrace-*.tar.gz SHA256SUMS
