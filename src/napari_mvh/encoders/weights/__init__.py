"""Finding, downloading and reading an encoder's files."""
