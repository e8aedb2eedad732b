promptforge_recording: 1
file: refine.md
seed: 545b863cf6cc92460d1c8eb769d5e643
started_ms: 1798901294903
execution: 20270102-144814-ed515e4a5ffa
has_operator: true
models:
  writer:
    model_id: SmolLM2-1.7B-Instruct-Q8_0.gguf
    context: 4096
    thinking: never
  critic:
    model_id: SmolLM2-1.7B-Instruct-Q8_0.gguf
    context: 4096
    thinking: never
plugins:
  - id: promptforge/json
    tools: []
  - id: promptforge/text
    tools: []
arguments:
  brief: A two-sentence notice that the library is closed on Monday for repairs
  rounds: "2"
calls:
  - id: 0#0
    section: Draft
    chat:
      role: writer
      messages:
        - role: user
          content: "Write this, and reply with the text alone: A two-sentence notice that the library is closed on Monday for repairs"
    answer:
      model: SmolLM2-1.7B-Instruct
      text: The library is closed on Monday for repairs.
      finish_reason: stop
      usage:
        input_tokens: 54
        output_tokens: 10
        cached_tokens: 0
  - id: 0#1
    section: Critique
    chat:
      role: critic
      schema:
        additionalProperties: false
        properties:
          advice:
            maxLength: 300
            type: string
          score:
            maximum: 10
            minimum: 1
            type: integer
        required:
          - advice
          - score
        type: object
      messages:
        - role: user
          content: |-
            The brief: A two-sentence notice that the library is closed on Monday for repairs

            The draft: The library is closed on Monday for repairs.

            Give one sentence of advice that would improve the draft, and a score from 1 to 10. Reply in JSON.
    answer:
      model: SmolLM2-1.7B-Instruct
      text: |-
        {
          "advice": "Consider adding a more specific reason for the closure, such as 'The library is closed on Monday for repairs to the main entrance.'",
          "score": 8
        }
      finish_reason: stop
      usage:
        input_tokens: 90
        output_tokens: 43
        cached_tokens: 24
  - id: 0#2
    section: Revise
    chat:
      role: writer
      messages:
        - role: user
          content: |-
            The brief: A two-sentence notice that the library is closed on Monday for repairs

            The draft: The library is closed on Monday for repairs.

            Rewrite the draft by this advice, and reply with the new text alone: Consider adding a more specific reason for the closure, such as 'The library is closed on Monday for repairs to the main entrance.'
    answer:
      model: SmolLM2-1.7B-Instruct
      text: The library is closed on Monday for repairs to the main entrance.
      finish_reason: stop
      usage:
        input_tokens: 106
        output_tokens: 14
        cached_tokens: 57
  - id: 0#3
    section: Critique
    chat:
      role: critic
      schema:
        additionalProperties: false
        properties:
          advice:
            maxLength: 300
            type: string
          score:
            maximum: 10
            minimum: 1
            type: integer
        required:
          - advice
          - score
        type: object
      messages:
        - role: user
          content: |-
            The brief: A two-sentence notice that the library is closed on Monday for repairs

            The draft: The library is closed on Monday for repairs to the main entrance.

            Give one sentence of advice that would improve the draft, and a score from 1 to 10. Reply in JSON.
    answer:
      model: SmolLM2-1.7B-Instruct
      text: |-
        {
          "advice": "Consider rephrasing the draft to make it more engaging and clear. For example, 'The library will be closed on Monday due to a main entrance repair.'",
          "score": 9
        }
      finish_reason: stop
      usage:
        input_tokens: 94
        output_tokens: 49
        cached_tokens: 54
result: The library is closed on Monday for repairs to the main entrance.
