promptforge_recording: 3
written_by: 0.3.0
file: "../notes.yaml"
folder: ".."
paths:
  "<folder>": ".."
edition: 3
seed: fffd58d5eb39ca89204530e6e287390c
started_ms: 1799105750417
execution: 20270104-233550-b3d82e2ace43
has_operator: true
system_text: "You are one step of an automated pipeline, and a program reads your reply. Reply with the requested result alone: no greeting, no commentary, no code fence around it."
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
  small:
    model_id: mock-model
    context: 32768
arguments:
  query: "<folder>\\notes"
calls:
  - id: paths#1
    section: paths
    system:
      op: scan
      items:
        - "<folder>\\notes"
    answer:
      - "<folder>\\notes\\lf.txt"
      - "<folder>\\notes\\old\\crlf.txt"
  - id: summary#1
    section: summary
    system:
      op: scan
      items:
        - "<folder>\\notes"
    answer:
      - "<folder>\\notes\\lf.txt"
      - "<folder>\\notes\\old\\crlf.txt"
  - id: summary#2
    section: summary
    system:
      op: text
      items:
        - "<folder>\\notes\\lf.txt"
        - "<folder>\\notes\\old\\crlf.txt"
    answer:
      - |
        雪
      - "one\r\n\
        two\r\n"
  - id: summary#3
    section: summary
    chat:
      role: small
      messages:
        - role: system
          content: "You are one step of an automated pipeline, and a program reads your reply. Reply with the requested result alone: no greeting, no commentary, no code fence around it."
        - role: user
          content: "Sum up these files.\n\
            <folder>\\notes\\lf.txt\n\
            <folder>\\notes\\old\\crlf.txt\n\
            雪\n\
            \n\
            one\r\n\
            two\r\n\
            \n"
    answer:
      model: mock-model
      text: "echo: Sum up these files.\n\
        <folder>\\notes\\lf.txt\n\
        <folder>\\notes\\old\\crlf.txt\n\
        雪\n\
        \n\
        one\r\n\
        two\r\n\
        \n"
      finish_reason: stop
result: "echo: Sum up these files.\n\
  <folder>\\notes\\lf.txt\n\
  <folder>\\notes\\old\\crlf.txt\n\
  雪\n\
  \n\
  one\r\n\
  two"
