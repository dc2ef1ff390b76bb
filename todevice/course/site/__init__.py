"""The course as a static website. `pages` says what it holds, and `conf` how Sphinx shows it."""
