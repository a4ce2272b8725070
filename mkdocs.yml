site_name: napari-mvh
site_description: Whole-slide analysis in napari with multiple-instance models
site_dir: build/site
use_directory_urls: false  # so that the site also opens from a folder
hooks: [scripts/root_pages.py]
watch: [README.md, CHANGELOG.md, CONTRIBUTING.md, src]

theme:
  name: material
  font: false  # or each page would call a font server
  features: [content.code.copy, navigation.sections]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: google
            filters: ["!^_"]
            merge_init_into_class: true
            separate_signature: true
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - Start: README.md
  - Slides:
      - reviewing.md
      - analysing.md
      - slides.md
      - tissue.md
      - tissue-maps.md
      - batches.md
      - cases.md
  - Models:
      - models.md
      - training.md
      - studies.md
      - survival-tutorial.md
      - comparing.md
      - encoders.md
      - adapting.md
      - other-tools.md
  - Evidence:
      - methods.md
      - measurements.md
      - performance.md
      - camelyon16.md
  - Reference:
      - reference.md
      - extending.md
      - files.md
      - limits.md
      - CHANGELOG.md
  - The project:
      - CONTRIBUTING.md
      - development.md
      - architecture.md
