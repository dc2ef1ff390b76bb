# Publishes the website. In the repository's settings, set Pages > Source to "GitHub Actions".
name: Website

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: pages

jobs:
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    env:
      TODEVICE_REQUIRE_BROWSER: "1" # the runners come with Chrome and its driver
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Put the browser's driver on the path
        run: echo "$CHROMEWEBDRIVER" >> "$GITHUB_PATH"
      - name: Install, and check that the site holds no answer and no dead link
        run: .ci/site
      - name: Build both languages
        run: .venv-site/bin/python -m todevice site --out site --lang en zh
      - uses: actions/upload-pages-artifact@v4
        with:
          path: site

  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@v4

  # A job of its own, so that another site's bad day does not hold ours back.
  outside-links:
    needs: build
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: github-pages
      - run: mkdir site && tar --extract --file artifact.tar --directory site
      - uses: lycheeverse/lychee-action@v2
        with:
          args: --no-progress --scheme https --scheme http --exclude-loopback "site/**/*.html"
