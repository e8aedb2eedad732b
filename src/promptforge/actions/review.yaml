version: 0.0.2
name: review
about: Look for defects in a file or some code, or else in your uncommitted changes.
api: {input: query_raw, output: dialog}
actions:
  - tag: changes
    run: cmd
    off: {data: query_raw, when: 'is:empty:not'}
    action: |
      git rev-parse --git-dir >/dev/null || exit
      if git diff HEAD --quiet; then echo 'no tracked file has changed: name a file to review' >&2; exit 1; fi
      git diff HEAD --no-color --no-ext-diff --unified=10 -- :/ ':(top,exclude)*.lock' ':(top,exclude)*-lock.*'
  - tag: review
    run: large
    val:
      - {name: code, data: query_raw, when: 'is:path', mods: text}
      - {name: code, data: query_raw, when: 'is:empty:not'}
      - {name: code, data: changes}
    action: |
      Review the code below. If it is a diff, review what the diff changes.
      List only real defects: wrong results, crashes, lost data, security holes, races.
      For each, most serious first, quote the line, say what input goes wrong, and give the fix.
      Leave out matters of taste. If you find no defect, say so in one sentence.

      {code}
