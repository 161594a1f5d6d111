site_name: skerry
use_directory_urls: false  # The site can be opened from disk, without a web server.
exclude_docs: |
  *.py
  __pycache__/

theme:
  name: readthedocs
  highlightjs: false  # It would load scripts from a CDN. Pygments highlights at build time.

markdown_extensions:
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences

validation:
  omitted_files: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            allow_inspection: false  # Read the source without importing it.
            docstring_options:
              warn_missing_types: false
              warn_unknown_params: false  # The keywords behind **options are documented by name.
            docstring_section_style: list
            docstring_style: google
            extensions: [docs/griffe_extension.py]
            filters:  # Private names, and the methods that only the engine calls.
              - "!^_"
              - "!^(byte_lookup_tables|compute_mean_distance|format_summary_fields|from_description)$"
              - "!^(generate_constants|get_functions|get_instance_data)$"
            members_order: source
            merge_init_into_class: true
            show_bases: false
            show_root_heading: true
            show_source: false
            unwrap_annotated: true

nav:
  - Overview: index.md
  - Defining a problem:
      - getting-started.md
      - fitness-functions.md
      - search-spaces.md
      - constraints.md
      - multi-objective-optimization.md
      - quality-diversity.md
      - noisy-fitness.md
      - external-programs.md
  - Running a search:
      - run-options.md
      - results.md
      - failures-and-timeouts.md
      - checkpointing.md
      - early-stopping.md
      - prior-evaluations.md
      - evaluation-cache.md
      - determinism.md
      - verification-checks.md
      - ask-and-tell.md
      - integrations.md
      - command-line.md
  - Algorithms and applications:
      - algorithms.md
      - neuroevolution.md
      - operators.md
      - custom-algorithms.md
      - island-model.md
      - hyperparameter-optimization.md
      - genetic-programming.md
      - symbolic-regression.md
      - noisy-data.md
      - symbolic-classification.md
      - categorical-columns.md
      - formula-functions.md
      - physical-units.md
      - table-formats.md
      - combinatorial-solvers.md
  - Scaling out:
      - parallel-execution.md
      - asynchronous-runs.md
      - cluster.md
      - service.md
      - deployment.md
  - API reference:
      - api/index.md
      - api/optimization.md
      - api/spaces.md
      - api/algorithms.md
      - api/operators.md
      - api/regression.md
      - api/integrations.md
      - api/client.md
      - api/exceptions.md
      - api/kit.md
  - Reference:
      - migrating-from-optuna.md
      - migrating.md
      - performance.md
      - architecture.md
