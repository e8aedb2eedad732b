version: 0.0.2
name: commit
about: Write a message for the staged changes and, once you agree, commit them.
args:
  - {name: dry_run, short: d, input: bool, default: false, help: Only print the message.}
actions:
  - tag: changes
    run: cmd
    action: |
      git rev-parse --git-dir >/dev/null || exit
      if git diff --cached --quiet; then echo 'nothing is staged: run git add first' >&2; exit 1; fi
      git diff --cached --no-color --stat
      git diff --cached --no-color --no-ext-diff -- :/ ':(top,exclude)*.lock' ':(top,exclude)*-lock.*'
  - tag: history
    run: cmd
    action: git log -n 8 --format=%s 2>/dev/null || true
  - tag: message
    run: medium
    val:
      - {name: changes, data: changes}
      - {name: history, data: history, mods: 'trim|default:(none yet)'}
    reg: '\S'
    action: |
      Write the Git commit message for the changes below.
      Start with a subject of at most 72 characters, in the style of the recent subjects.
      If the reason for the change is not obvious, add a blank line and a sentence or two that give it.
      Describe only what the changes show.

      Recent subjects:
      {history}

      Changes:
      {changes}
  - tag: commit
    run: cmd
    off: {data: dry_run, when: 'equals:true'}
    ask: true
    val:
      - {name: message, data: message, mods: strip}
    action: git commit -m {message}
