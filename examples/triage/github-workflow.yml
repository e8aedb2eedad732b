# Copy this to .github/workflows/eval.yml, beside a repository's triage.eval.yaml.
# It needs the secret ANTHROPIC_API_KEY and two variables: EVAL_MODEL, as `-m` takes it, and PROMPTFORGE_PACKAGE,
# which is what pip installs, such as git+ and the address of your copy of promptforge-py.
# A prompt that searches its examples, as the one in this folder does, also needs --files and --embeddings below.
name: Eval
on:
  pull_request:
  push:
    branches: [main] # only this branch's cache is shared with every pull request
permissions:
  contents: read
jobs:
  eval:
    # A fork's pull request is given no secrets.
    if: github.event_name == 'push' || github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with: {fetch-depth: 0, persist-credentials: false}
      - uses: actions/setup-python@v5
        with: {python-version: "3.12"}
      - run: pip install "$PACKAGE"
        env:
          PACKAGE: ${{ vars.PROMPTFORGE_PACKAGE }}
      # Anyone who can open a pull request can read a cache, and this one holds the data and the replies.
      - uses: actions/cache/restore@v4
        with:
          path: ${{ runner.temp }}/promptforge
          key: eval-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: eval-
      - name: Compare with the base branch
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          PROMPTFORGE_HOME: ${{ runner.temp }}/promptforge
          MODEL: ${{ vars.EVAL_MODEL }}
        run: >
          promptforge eval triage.eval.yaml -m "$MODEL" --max-cost 5
          --against "origin/${GITHUB_BASE_REF:-main}" --markdown "$GITHUB_STEP_SUMMARY"
      - if: always() # a failed gate has paid for its replies too
        uses: actions/cache/save@v4
        with:
          path: ${{ runner.temp }}/promptforge
          key: eval-${{ github.run_id }}-${{ github.run_attempt }}
