site_name: hwqnn
strict: true
use_directory_urls: false  # so that the site also opens from the disk
hooks: [docs/site_hooks.py]
exclude_docs: |
  *.py
  __pycache__/
  /templates/
watch: [README.md, CHANGELOG.md]

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - tables
  - toc: {permalink: true, toc_depth: 3}
  - pymdownx.highlight
  - pymdownx.superfences

nav:
  - Overview: index.md
  - tutorial.md
  - How to:
      - guides/ibm.md
      - guides/braket.md
      - guides/data.md
      - guides/own-model.md
      - guides/whole-chip.md
      - guides/past-jobs.md
      - guides/planning.md
      - guides/runs.md
      - guides/python.md
      - guides/experiments.md
  - Concepts:
      - concepts/prediction.md
      - concepts/training.md
      - concepts/theory.md
      - glossary.md
      - results.md
  - Reference:
      - reference/job.md
      - reference/commands.md
      - reference/python.md
      - reference/data.md
      - reference/models.md
      - reference/devices.md
      - reference/noise.md
      - reference/training.md
      - reference/runs.md
      - reference/clouds.md
      - reference/theory.md
      - reference/experiments.md
  - Project:
      - contributing.md
      - architecture.md
      - changelog.md
