version: 0.0.2
name: explain
about: Explain a file, some code, a command or an error message.
api: {input: query_raw, output: dialog}
actions:
  - tag: explanation
    run: medium
    val:
      - {name: subject, data: query_prompt, when: 'is:path', mods: text}
      - {name: subject, data: query_prompt}
    action: |
      Explain the following to a programmer who has not seen it before.
      Say in two sentences what it does or means, then go through the parts that are not obvious.
      If it is an error, end with the likeliest cause and its fix.

      {subject}
