site_name: taskgrove
site_description: "Many small, related data sets: a model for each, and a tree of which share strength"
use_directory_urls: false  # so that a built site also opens from disk

theme:
  name: material
  font: false  # the reader's own, so that nothing is fetched from another host
  palette:
    primary: teal
  features:
    - content.code.copy
    - navigation.footer
    - navigation.indexes
    - navigation.sections

extra_css:
  - manual.css

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: google
            docstring_section_style: list
            filters: ["!^_"]
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - How-to:
      - Coming from lme4 or bambi: how-to/lme4.md
      - Analyse a trial: how-to/trial.md
      - Analyse a split plot: how-to/split-plot.md
      - Post-stratify a survey: how-to/survey.md
      - Find the power of a design: how-to/power.md
      - Choose a likelihood: how-to/likelihoods.md
      - Find curves and interactions: how-to/found.md
      - Share weights, group and bend: how-to/shared.md
      - Fit rows in time: how-to/time.md
      - Compare and check models: how-to/compare.md
      - Explore priors: how-to/explore.md
      - Handle odd tasks: how-to/odd-tasks.md
      - Check with MCMC: how-to/mcmc.md
      - Use scikit-learn: how-to/scikit-learn.md
      - Fit on Dask: how-to/dask.md
      - Tag and align text: how-to/structured.md
  - Reference:
      - reference/input.md
      - reference/formulas.md
      - reference/datasets.md
      - Models and priors:
          - reference/models/index.md
          - reference/models/weight-diffusion.md
          - reference/models/scale-diffusion.md
          - reference/models/yu.md
          - reference/models/xue.md
          - reference/models/matrix-stick-breaking.md
          - reference/models/independent.md
          - reference/models/pooled.md
          - reference/models/feda.md
          - reference/models/bickel.md
      - reference/fit.md
      - reference/effects.md
      - reference/means.md
      - The report: reference/report.md
      - reference/command-line.md
      - reference/structured-files.md
      - reference/saved-fits.md
      - reference/glossary.md
      - Python API:
          - reference/api/index.md
          - reference/api/data.md
          - reference/api/fitting.md
          - reference/api/checking.md
          - reference/api/estimators.md
          - reference/api/models.md
          - reference/api/inference.md
          - reference/api/plots.md
          - reference/api/structured.md
  - How it works:
      - how-it-works/em.md
      - how-it-works/splits.md
      - The paper: how-it-works/paper.md
      - how-it-works/experiments.md
      - how-it-works/benchmarks.md
      - how-it-works/speed.md
      - Results of tagging: how-it-works/structured-results.md
  - development.md
