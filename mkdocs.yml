# `make docs` builds the site. scripts/manual.py adds the pages that are not in docs/.
site_name: stoker
site_description: A fast data loader with the API of torch.utils.data, on a Rust core
# So that the site also works when it is opened from the disk.
use_directory_urls: false
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
hooks: [scripts/manual.py]
watch: [README.md, CONTRIBUTING.md, python]
extra_css: [site.css]

nav:
  - Start:
      - Overview: index.md
      - building.md
      - torch.md
      - unchanged-scripts.md
      - trust.md
      - benchmarks.md
  - Recipes:
      - Your own picture dataset: recipes/picture-dataset.md
      - timm: recipes/timm.md
      - Hugging Face: recipes/hugging-face.md
      - Segmentation and detection: recipes/segmentation-and-detection.md
      - Self-supervised views: recipes/views.md
      - Tables: recipes/tables.md
      - Token files and mixtures: recipes/token-files.md
      - Time series and volumes: recipes/series-and-volumes.md
      - Shards in S3: recipes/s3-shards.md
      - Several machines: recipes/several-machines.md
  - Load your data:
      - Keep your own code:
          - own-datasets.md
          - own-arrays.md
          - hugging-face.md
          - workers.md
      - Load pictures:
          - images.md
          - transforms.md
          - annotations.md
          - batches.md
          - decoding.md
      - Load arrays and text:
          - arrays.md
          - large-arrays.md
          - tables.md
          - chunked-files.md
      - Read it where it lies:
          - archives.md
          - object-stores.md
  - Run and tune:
      - diagnosing.md
      - distributed.md
      - resume.md
      - commands.md
  - API reference:
      - reference/loaders.md
      - reference/torch.md
      - reference/datasets.md
      - reference/columns.md
      - reference/samplers.md
      - reference/collation.md
      - reference/transforms.md
  - Contribute:
      - CONTRIBUTING.md
      - architecture.md

theme:
  name: material
  # The site loads nothing from elsewhere.
  font: false
  icon:
    logo: material/fire
  features: [navigation.tabs, navigation.sections, navigation.footer, content.code.copy]
  palette:
    primary: black
    accent: deep orange

markdown_extensions:
  - pymdownx.highlight:
      pygments_lang_class: true
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      # GitHub's anchors, since the pages are read there too.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            # The source is only parsed, so the extension need not be built.
            allow_inspection: false
            extensions: [griffe_inherited_docstrings, "scripts/manual.py:Docstrings"]
            docstring_section_style: list
            # The signatures have types, but not every `Returns:` has one that griffe can find.
            docstring_options: {warn_missing_types: false}
            filters: ["!^_"]
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: true
            show_source: false
            show_symbol_type_heading: true
