site_name: fastcls
strict: true
theme:
  name: material
  font: false
markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true
exclude_docs: "*.py*"
validation:
  omitted_files: warn
  links:
    anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            show_root_heading: true
            show_root_full_path: true
            show_source: false
            show_if_no_docstring: true  # many functions are made by a helper, or are another's alias
            filters: ["!^_", "!^extra_repr$"]
            extensions: [docs/reference/names.py]
            show_bases: false
            merge_init_into_class: true
            separate_signature: true
            docstring_options:
              warn_missing_types: false
              warn_unknown_params: false
nav:
  - index.md
  - install.md
  - From raw data:
      - tutorial-table.md
      - tutorial-text.md
      - command-line.md
      - estimators.md
      - tables.md
      - text-and-sequences.md
      - pretrained.md
      - reading-files.md
      - reading-columns.md
      - predictor.md
      - decisions.md
      - explanations.md
      - onnx.md
      - accuracy.md
  - With a changed import:
      - pytorch.md
      - fit.md
      - saving.md
      - encoders.md
      - mpi.md
      - lessons.md
      - performance.md
  - In an unchanged PyTorch program:
      - pytorch-adapter.md
  - Reference:
      - runtime.md
      - model-format.md
      - reference/tensors.md
      - reference/nn.md
      - reference/functional.md
      - reference/optim.md
      - reference/data.md
      - reference/estimators.md
      - reference/integrations.md
