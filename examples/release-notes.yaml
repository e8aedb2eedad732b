version: 0.0.2
name: release-notes
about: Rewrite the latest commit subjects as release notes
args:
  - {name: count, short: n, input: number, default: 10, help: How many commits to cover}
actions:
  - tag: subjects
    run: cmd
    val:
      - {name: count, data: count}
    action: git log --no-merges --format=%s -n {count}
  - tag: notes
    run: small
    val:
      - {name: subject, data: subjects, mods: trim, each: true}
    action: |
      Rewrite this commit subject in the past tense, as one plain sentence for users: {subject}
  - tag: list
    run: value
    val:
      - {name: note, data: notes, mods: trim, each: true}
    action: '- {note}'
