# The tools are those of .venv, so that a commit is checked by the versions that `make lint` uses.
repos:
  - repo: local
    hooks:
      - id: conflict-markers
        name: no conflict markers
        language: pygrep
        entry: "^(<{7}|>{7}) "
        types: [text]
      - id: lint
        name: make lint
        language: system
        entry: make lint
        types_or: [python, toml]
        pass_filenames: false
