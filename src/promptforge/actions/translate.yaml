version: 0.0.2
name: translate
about: Translate a file or some text.
api: {input: query_raw, output: replace}
args:
  - {name: to, short: t, input: string, default: English, help: The language to translate into.}
actions:
  - tag: translation
    run: medium
    val:
      - {name: language, data: to}
      - {name: text, data: query_prompt, when: 'is:path', mods: text}
      - {name: text, data: query_prompt}
    action: |
      Translate the text below into {language}. Keep its tone and layout.
      Leave code, names and addresses as they are. If it asks a question or gives an order, translate that too.

      {text}
