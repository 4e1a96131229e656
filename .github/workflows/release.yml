name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write

jobs:
  release:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
          check-latest: true
          cache: false
      - name: Test
        run: go test ./...
      - name: Build the archives
        run: RELEASE_SOURCE="https://github.com/$GITHUB_REPOSITORY" .ci/release "$GITHUB_REF_NAME"
      - name: Try an archive outside the checkout
        working-directory: ${{ runner.temp }}
        run: |
          tar -xzf "$GITHUB_WORKSPACE"/dist/proctor_*_linux_amd64.tar.gz proctor
          ./proctor --version | grep -F -- "$GITHUB_REF_NAME"
          ./proctor doctor
          ./proctor upgrade --check --from "$GITHUB_WORKSPACE/dist" --version "$GITHUB_REF_NAME"
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          flags=(--verify-tag --generate-notes)
          if [[ $GITHUB_REF_NAME == *-* ]]; then flags+=(--prerelease); fi
          gh release create "$GITHUB_REF_NAME" "${flags[@]}" dist/*
