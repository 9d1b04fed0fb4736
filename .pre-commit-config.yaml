# Every hook runs the version that pyproject.toml pins, from .tools/dev, as scripts/test does.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: scripts/tool ruff check --fix --force-exclude
        language: script
        types: [python]
        require_serial: true
      - id: ruff-format
        name: ruff format
        entry: scripts/tool ruff format --force-exclude
        language: script
        types: [python]
        require_serial: true
      - id: mypy
        name: mypy
        entry: scripts/tool mypy
        language: script
        files: ^(src/|pyproject\.toml)
        pass_filenames: false
      - id: import-layers
        name: import layers
        entry: scripts/tool lint-imports
        language: script
        files: ^(src/|pyproject\.toml)
        pass_filenames: false
      - id: unit-tests
        name: unit tests
        entry: scripts/test --unit
        language: script
        files: ^(src|tests)/
        pass_filenames: false
