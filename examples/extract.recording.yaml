promptforge_recording: 1
file: extract.md
seed: fb00a9f9a271c7f3427f07c6850ba9f9
started_ms: 1798901028389
execution: 20270102-144348-6c5af6f403ba
has_operator: true
models:
  reader:
    model_id: HuggingFaceTB/SmolLM2-135M-Instruct
    context: 8192
    description: SmolLM2 135M, for trying things out
    thinking: never
plugins:
  - id: promptforge/json
    tools: []
  - id: promptforge/text
    tools: []
input: |
  Hello, my name is Ada and I live in Lisbon. I would like 2 seats for the spring workshop.

  This is Tom, writing from Oslo. Please reserve 12 seats for my team.

  My name is Mei. I am in Toronto and I need 5 seats.
calls:
  - id: 0.0#0
    section: Message
    chat:
      role: reader
      temperature: 0.0
      schema:
        additionalProperties: false
        properties:
          city:
            maxLength: 30
            type: string
          name:
            maxLength: 40
            type: string
          seats:
            maximum: 999
            minimum: 1
            type: integer
        required:
          - name
          - city
          - seats
        type: object
      messages:
        - role: user
          content: |-
            Message: Hello, my name is Ada and I live in Lisbon. I would like 2 seats for the spring workshop.

            Give the writer's name, their city and the number of seats they want, as JSON.
    answer:
      model: local:tiny
      text: "{\"city\": \"Lisbon\", \"name\": \"Ada\", \"seats\": 2}"
      finish_reason: stop
      usage:
        input_tokens: 76
        output_tokens: 23
        cached_tokens: 0
  - id: 0.1#0
    section: Message
    chat:
      role: reader
      temperature: 0.0
      schema:
        additionalProperties: false
        properties:
          city:
            maxLength: 30
            type: string
          name:
            maxLength: 40
            type: string
          seats:
            maximum: 999
            minimum: 1
            type: integer
        required:
          - name
          - city
          - seats
        type: object
      messages:
        - role: user
          content: |-
            Message: This is Tom, writing from Oslo. Please reserve 12 seats for my team.

            Give the writer's name, their city and the number of seats they want, as JSON.
    answer:
      model: local:tiny
      text: |-
        {
          "city": "Oslo",
          "name": "Tom",
          "seats": 12
        }
      finish_reason: stop
      usage:
        input_tokens: 71
        output_tokens: 27
        cached_tokens: 26
  - id: 0.2#0
    section: Message
    chat:
      role: reader
      temperature: 0.0
      schema:
        additionalProperties: false
        properties:
          city:
            maxLength: 30
            type: string
          name:
            maxLength: 40
            type: string
          seats:
            maximum: 999
            minimum: 1
            type: integer
        required:
          - name
          - city
          - seats
        type: object
      messages:
        - role: user
          content: |-
            Message: My name is Mei. I am in Toronto and I need 5 seats.

            Give the writer's name, their city and the number of seats they want, as JSON.
    answer:
      model: local:tiny
      text: |-
        {
          "city": "Toronto",
          "name": "Mei",
          "seats": 5
        }
      finish_reason: stop
      usage:
        input_tokens: 69
        output_tokens: 32
        cached_tokens: 26
result: |-
  {"city":"Lisbon","name":"Ada","seats":2}
  {"city":"Oslo","name":"Tom","seats":12}
  {"city":"Toronto","name":"Mei","seats":5}
