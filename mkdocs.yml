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
            extensions: [scripts/runtime_keywords.py]
            filters: ["!^_"]
            merge_init_into_class: true
            separate_signature: true
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - Start: README.md
  - install.md
  - For pathologists:
      - reviewing.md
      - cases.md
      - models.md
      - slides.md
  - For researchers:
      - training.md
      - survival-tutorial.md
      - analysing.md
      - encoders.md
      - methods.md
      - camelyon16.md
  - Reference:
      - measurements.md
      - files.md
      - reference.md
      - CHANGELOG.md
  - For contributors:
      - CONTRIBUTING.md
      - development.md
      - architecture.md
