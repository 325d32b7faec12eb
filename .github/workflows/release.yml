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
          # A binary needs a glibc as new as the one it was built on, so Linux builds in Ubuntu 22.04.
          - { os: ubuntu-24.04, container: "buildpack-deps:jammy", target: x86_64-unknown-linux-gnu }
          - { os: ubuntu-24.04-arm, container: "buildpack-deps:jammy", target: aarch64-unknown-linux-gnu }
          - { os: macos-latest, target: aarch64-apple-darwin }
          - { os: macos-latest, target: x86_64-apple-darwin }
    runs-on: ${{ matrix.os }}
    container: ${{ matrix.container }}
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v7
      - if: matrix.container
        run: |
          curl --proto '=https' -sSf https://sh.rustup.rs | sh -s -- -y --profile minimal
          echo "$HOME/.cargo/bin" >>"$GITHUB_PATH"
      - run: |
          rustup update stable
          rustup target add "$TARGET"
          cargo build --locked --release --target "$TARGET"
          cp "target/$TARGET/release/skillrace" .
          tar -czf "skillrace-$TARGET.tar.gz" skillrace README.md LICENSE-MIT LICENSE-APACHE NOTICE
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.target }}
          path: skillrace-*.tar.gz
  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          merge-multiple: true
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum skillrace-*.tar.gz >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes skillrace-*.tar.gz SHA256SUMS
