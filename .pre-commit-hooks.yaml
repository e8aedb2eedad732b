- id: promptforge-check
  name: promptforge check
  description: Find mistakes in prompts and pipelines without running them
  language: python
  # A file named on the command line is always checked, README.md included, so the hook searches instead.
  entry: promptforge check
  args: [.]
  pass_filenames: false
  files: (?i)\.(md|ya?ml)$
