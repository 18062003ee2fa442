# Build with `mkdocs build --strict`, or read with `mkdocs serve`, after `pip install ".[docs]"`.
site_name: diffclear
site_description: Joint clearance, restitution and friction from a recording
use_directory_urls: false # so that the built pages also open as files

theme:
  name: material
  font: false # the theme would fetch its fonts from the network
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - toc.follow
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

extra_css:
  - manual.css

hooks:
  - docs/_hooks/config_reference.py
  - docs/_hooks/internal_classes.py
  - docs/_hooks/repository_files.py

exclude_docs: |
  /_hooks/

not_in_nav: |
  /repository/

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      # Anchors keep their accents, as they do where the plain files are shown.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: google
            docstring_options: # a `Returns:` section is one paragraph
              returns_multiple_items: false
              returns_named_value: false
            extensions: [docs/_hooks/signatures.py]
            heading_level: 3
            line_length: 2000 # never one field a line: the style sheet wraps long signatures
            members: false # a page lists those that users call
            merge_init_into_class: true
            separate_signature: true
            show_if_no_docstring: true
            show_root_heading: true
            show_source: false
            show_symbol_type_heading: true

nav:
  - Home: index.md
  - Find a machine's parameters:
      - Your first fit: tutorial.md
      - Fit a linkage from its drawing: linkages.md
      - Follow a machine in service: service.md
      - From a robot's log to MuJoCo: robots.md
      - Read an instrument's file: recordings.md
      - Set up a fit: fitting.md
      - Read a result: results.md
  - Model and simulate:
      - Modelling choices: modelling.md
      - Simulate and differentiate: simulating.md
      - Sweep many runs: sweeps.md
      - Write a training loop: training.md
      - Write your own law or part: extending.md
  - Background:
      - Methods: methods.md
      - Limits and trouble: limits.md
      - Validation: validation.md
      - Measured recordings: measured.md
      - Architecture: architecture.md
  - Reference:
      - Config keys: reference/keys.md
      - Commands: reference/commands.md
      - Python: reference/index.md
      - Mechanisms: reference/mechanisms.md
      - Joints and contacts: reference/joints.md
      - Contact and friction laws: reference/laws.md
      - Laws as functions: reference/formulas.md
      - Forces and signals: reference/forces.md
      - Sensors: reference/sensors.md
      - Simulation and sweeps: reference/simulation.md
      - Identification: reference/identification.md
      - Parts of results: reference/results.md
      - Files and errors: reference/files.md
      - Reports and plots: reference/plots.md
      - Abstract classes: reference/abstract.md
