version: 0.0.2
name: notes
about: Lists a folder, and reads each file by its path.
actions:
  - tag: paths
    run: value
    val:
      - {name: found, data: query_raw, mods: scan}
    action: "{found}"
  - tag: summary
    run: small
    val:
      - {name: paths, data: paths}
      - {name: texts, data: query_raw, mods: scan|text}
    action: |
      Sum up these files.
      {paths}
      {texts}
