promptforge_recording: 3
written_by: 0.3.0
file: "../tour.md"
files_from: ".."
paths:
  "<folder>": ".."
edition: 3
seed: db918cdad8a24a441e62eb33ef79ff35
started_ms: 1799105748398
execution: 20270104-233548-2ea9aeedaff9
has_operator: true
limits:
  file_bytes: 4194304
  lua_seconds: 60
  lua_heap_bytes: 67108864
  log_events: 1024
  store_bytes: 536870912
  command_output_bytes: 67108864
  fanout_items: 1000000
  model_calls: 100000
  concurrency: 512
  tool_rounds: 24
  response_bytes: 16777216
  receive_seconds: 120
models:
  writer:
    model_id: mock-model
    context: 32768
plugins:
  - id: promptforge/json
  - id: promptforge/prompts
  - id: test/places
    tools:
      - name: here
        description: Name the working folder, natively, with slashes and in JSON.
        parameters:
          additionalProperties: false
          properties: {}
          type: object
files:
  notes/old/crlf.txt: "one\r\n\
    two\r\n"
unused_files:
  - notes/lf.txt
calls:
  - id: 0#0
    section: Main
    chat:
      role: writer
      messages:
        - role: user
          content: |-
            Grüße from the tour,
            on two lines.
            Yours,
            the house
    answer:
      model: mock-model
      text: |-
        echo: Grüße from the tour,
        on two lines.
        Yours,
        the house
      finish_reason: stop
  - id: 0#1
    section: Main
    tool:
      path: test/places/here
      arguments: {}
      by: script
    answer:
      text: "<folder> <folder> {\"folder\": \"<folder>\"}"
      trusted: true
  - id: 0#2
    section: Main
    chat:
      role: writer
      messages:
        - role: user
          content: |-
            echo: Grüße from the tour,
            on two lines.
            Yours,
            the house
            <folder> <folder> {"folder": "<folder>"}
            <folder>
            notes/lf.txt notes/old/crlf.txt
    answer:
      model: mock-model
      text: |-
        echo: echo: Grüße from the tour,
        on two lines.
        Yours,
        the house
        <folder> <folder> {"folder": "<folder>"}
        <folder>
        notes/lf.txt notes/old/crlf.txt
      finish_reason: stop
result: |-
  echo: echo: Grüße from the tour,
  on two lines.
  Yours,
  the house
  <folder> <folder> {"folder": "<folder>"}
  <folder>
  notes/lf.txt notes/old/crlf.txt
wrote:
  out/naïve.txt: "one\r\n\
    two\r\n\
    <folder>\n"
