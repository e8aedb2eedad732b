promptforge_recording: 1
file: release-notes.yaml
folder: "."
seed: 0ff8e3ed6b6608a1d6ce41b5228808b9
started_ms: 1798901346043
execution: 20270102-144906-1c73345b0700
has_operator: true
models:
  small:
    model_id: SmolLM2-1.7B-Instruct-Q8_0.gguf
    context: 4096
    thinking: never
arguments:
  count: "3"
calls:
  - id: notes#1
    section: notes
    chat:
      role: small
      messages:
        - role: system
          content: "You are one step of an automated pipeline, and a program reads your reply. Reply with the requested result alone: no greeting, no commentary, no code fence around it."
        - role: user
          content: |
            Rewrite this commit subject in the past tense, as one plain sentence for users: Record every run; add resume, reuse, replay, test, runs and dry runs
    answer:
      model: SmolLM2-1.7B-Instruct
      text: Recorded every run; added resume, reuse, replay, test, and dry runs.
      finish_reason: stop
      usage:
        input_tokens: 87
        output_tokens: 20
        cached_tokens: 0
  - id: notes#2
    section: notes
    chat:
      role: small
      continues: 1
      messages:
        - role: user
          content: |
            Rewrite this commit subject in the past tense, as one plain sentence for users: Add the Python API, the MCP server, batches and Temporal workers
    answer:
      model: SmolLM2-1.7B-Instruct
      text: "\"Added Python API, MCP server, batches, and Temporal workers.\""
      finish_reason: stop
      usage:
        input_tokens: 84
        output_tokens: 17
        cached_tokens: 62
  - id: notes#3
    section: notes
    chat:
      role: small
      continues: 1
      messages:
        - role: user
          content: |
            Rewrite this commit subject in the past tense, as one plain sentence for users: Document pipelines, and give do the recording options of run
    answer:
      model: SmolLM2-1.7B-Instruct
      text: "The commit subject was rewritten in the past tense as one plain sentence for users: \"Documented the pipelines and provided recording options for running.\""
      finish_reason: stop
      usage:
        input_tokens: 80
        output_tokens: 29
        cached_tokens: 62
  - id: subjects#1
    section: subjects
    command:
      script: git log --no-merges --format=%s -n "${_pf_value0}"
      values:
        _pf_value0: "3"
    answer: |
      Record every run; add resume, reuse, replay, test, runs and dry runs
      Add the Python API, the MCP server, batches and Temporal workers
      Document pipelines, and give do the recording options of run
order: |
  subjects#1 notes#1 notes#2 notes#3
result: |-
  - Recorded every run; added resume, reuse, replay, test, and dry runs.
  - "Added Python API, MCP server, batches, and Temporal workers."
  - The commit subject was rewritten in the past tense as one plain sentence for users: "Documented the pipelines and provided recording options for running."
