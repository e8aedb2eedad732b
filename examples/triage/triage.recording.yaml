promptforge_recording: 3
written_by: 0.3.0
file: triage.md
files_from: "."
edition: 3
seed: 919f73db1fcdcaecadfc020eda3071b8
started_ms: 1799098424563
execution: 20270104-213344-709a70b7b093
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
  sorter:
    model_id: HuggingFaceTB/SmolLM2-135M-Instruct
    context: 8192
    description: SmolLM2 135M, for trying things out
    thinking: never
plugins:
  - id: promptforge/files
    tools:
      - name: list
        description: List the names of the files.
        parameters:
          type: object
          properties:
            pattern:
              type: string
              description: Only those in this folder, or that match this pattern, such as *.py.
            start:
              type: integer
              description: The number of the first name to show.
          required: []
        read_only: true
      - name: read
        description: Read a file, with line numbers.
        parameters:
          type: object
          properties:
            name:
              type: string
              description: The file's name, as list or search gives it.
            start:
              type: integer
              description: The first line. The default is 1.
            end:
              type: integer
              description: The last line. The default is 200 lines on.
            column:
              type: integer
              description: Where to begin in the first line, if it is very long.
          required:
            - name
        read_only: true
      - name: search
        description: Find the passages of the files that best match some words. Each comes with its file's name and line numbers.
        parameters:
          type: object
          properties:
            query:
              type: string
              description: Words that the passage would contain.
            count:
              type: integer
              description: How many passages. The default is 5.
          required:
            - query
        read_only: true
  - id: promptforge/json
arguments:
  ticket: I never get the code that I need to log in.
unused_files:
  - sorted.csv
calls:
  - id: 0#0
    section: Sort
    file:
      form: search
      query: I never get the code that I need to log in.
      count: 3
      column: ticket
    answer:
      - name: sorted.csv
        line: 14
        text: My password does not work.
        row:
          ticket: My password does not work.
          category: login
      - name: sorted.csv
        line: 17
        text: The email for choosing a new password does not come.
        row:
          ticket: The email for choosing a new password does not come.
          category: login
      - name: sorted.csv
        line: 19
        text: The app keeps signing me out.
        row:
          ticket: The app keeps signing me out.
          category: login
  - id: 0#1
    section: Sort
    chat:
      role: sorter
      temperature: 0.0
      schema:
        additionalProperties: false
        properties:
          category:
            enum:
              - billing
              - delivery
              - login
        required:
          - category
        type: object
      messages:
        - role: user
          content: |-
            Sort support tickets into billing, delivery or login.

            Ticket: The app keeps signing me out.
            {"category": "login"}

            Ticket: The email for choosing a new password does not come.
            {"category": "login"}

            Ticket: My password does not work.
            {"category": "login"}

            Ticket: I never get the code that I need to log in.
    answer:
      model: local:tiny
      text: |-
        {
          "category": "login"
        }
      finish_reason: stop
      usage:
        input_tokens: 117
        output_tokens: 11
        cached_tokens: 0
result: "{\"category\":\"login\"}"
