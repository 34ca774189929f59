name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  packages:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable
      - run: bash .ci/package --debug

  build:
    strategy:
      matrix:
        os: [ubuntu-22.04, ubuntu-22.04-arm, macos-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable
      - run: cargo build --release --workspace --locked
      - name: Publish, install and pack
        run: |
          export SKILLPKG_HOME="$RUNNER_TEMP/home"
          target/release/skillpkg publish skills
          target/release/skillpkg install order_lookup --project "$RUNNER_TEMP"
          name="skillpkg-$GITHUB_REF_NAME-$(rustc --print host-tuple)"
          target/release/skillpkg man "$name/man"
          target/release/skillpkg-server --man "$name/man"
          cp target/release/skillpkg target/release/skillpkg-server README.md LICENSE-* "$name"
          tar czf "$name.tar.gz" "$name"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.os }}
          path: skillpkg-*.tar.gz

  draft:
    needs: [build, packages]
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: sha256sum skillpkg-*.tar.gz > SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --draft --repo "$GITHUB_REPOSITORY" skillpkg-*.tar.gz SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
