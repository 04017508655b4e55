site_name: uq
use_directory_urls: false # so that site/index.html opens without a server
strict: true
hooks: [docs/hooks.py]
exclude_docs: |
  *.py
  __pycache__/
theme:
  name: readthedocs
  highlightjs: false
validation:
  anchors: warn
  unrecognized_links: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [packages/*/src]
          options:
            extensions: [docs/reference.py]
            heading_level: 3
            members_order: source
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            separate_signature: true
            filters: ["!^_", "^__call__$"]
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }
nav:
  - index.md
  - Guides:
      - tutorial.md
      - networks.md
      - gaps.md
      - designs.md
      - plant.md
      - operation.md
      - connecting.md
      - planning.md
      - own-model.md
      - plugins.md
  - Reference:
      - running.md
      - reference.md
      - promise.md
      - methods.md
      - files.md
      - outputs.md
      - run-folder.md
      - backends.md
      - cases.md
      - performance.md
  - The code:
      - api.md
      - architecture.md
      - audit.md
