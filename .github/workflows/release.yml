name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    name: Build the Windows folder
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: make windows-folder
      - uses: actions/upload-artifact@v4
        with:
          name: windows-folder
          path: dist/*-windows.zip
          compression-level: 0
          if-no-files-found: error

  try:
    name: Try it on Windows
    needs: build
    runs-on: windows-latest
    timeout-minutes: 30
    env:
      HF_HUB_OFFLINE: "1"
      PROGRAM: Dr Müller\napari-mvh\command-line\napari-mvh.exe
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: windows-folder
      - name: Unzip under a path with a space and an umlaut
        run: Expand-Archive -Path (Get-Item *-windows.zip) -DestinationPath "Dr Müller"
      - name: Analyse the sample in the window, with no download and no graphics driver
        run: '& ".\$env:PROGRAM" demo --close'
      - uses: actions/upload-artifact@v4
        with:
          name: screenshot
          path: demo-output/screenshot.png
          if-no-files-found: error

  publish:
    name: Draft the release
    needs: try
    if: github.ref_type == 'tag'
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: windows-folder
      - run: sha256sum -- *-windows.zip > SHA256SUMS.txt
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes ./*-windows.zip SHA256SUMS.txt
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
