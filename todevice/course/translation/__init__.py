"""The course in another language: gettext catalogues, keyed to the English text."""
