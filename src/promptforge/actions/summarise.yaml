version: 0.0.2
name: summarise
about: Summarise a web page, a PDF, a file or some text.
api: {input: query_raw, output: dialog}
actions:
  - tag: summary
    run: medium
    val:
      - {name: text, data: query_prompt, when: 'matches:^https?://\S+\s*$', mods: 'fetch|text'}
      - {name: text, data: query_prompt, when: 'is:path', mods: text}
      - {name: text, data: query_prompt}
    action: |
      Summarise the document below: its main point in one sentence, then up to seven bullets.
      Keep the figures, names and dates that matter. Pass over menus and advertisements, and add nothing of your own.

      {text}
