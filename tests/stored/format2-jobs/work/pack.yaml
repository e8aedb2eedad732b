version: 0.0.2
name: pack
about: A command, then a model step, for one text.
actions:
  - tag: packed
    run: cmd
    val:
      - {name: query, data: query_raw, mods: trim}
    action: echo pack {query} >> acts.log; sh trouble.sh {query} && printf %s {query}
  - tag: label
    run: small
    val:
      - {name: packed, data: packed}
    action: Ship {packed}
