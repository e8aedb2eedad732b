promptforge_recording: 1
file: interview.md
seed: af191e9fb79af4f11d55c5d5bdd836ab
started_ms: 1798901323054
execution: 20270102-144843-1bb0a616fa1c
has_operator: true
models:
  writer:
    model_id: SmolLM2-1.7B-Instruct-Q8_0.gguf
    context: 4096
    thinking: never
plugins:
  - id: promptforge/user-input
    tools:
      - name: ask
        description: Wait for the operator's next message and return its text.
        parameters:
          type: object
          properties: {}
        read_only: true
      - name: question
        description: Show the operator a question and return their answer.
        parameters:
          type: object
          properties:
            text:
              type: string
              description: What to ask.
          required:
            - text
        read_only: true
  - id: promptforge/text
    tools: []
calls:
  - id: 0#0
    section: Basics
    tool:
      path: promptforge/user-input/question
      arguments:
        text: What did you do?
      by: script
    answer:
      text: I pressed Save on a note with an empty title.
      trusted: true
  - id: 0#1
    section: Basics
    tool:
      path: promptforge/user-input/question
      arguments:
        text: What happened, and what should have happened?
      by: script
    answer:
      text: The app closed and my note was lost. It should have asked me for a title.
      trusted: true
  - id: 0#2
    section: Follow up
    chat:
      role: writer
      messages:
        - role: user
          content: |-
            A user is reporting a bug:

            Q: What did you do?
            A: I pressed Save on a note with an empty title.
            Q: What happened, and what should have happened?
            A: The app closed and my note was lost. It should have asked me for a title.


            Write one short question that would help a developer reproduce it. Reply with the question alone.
    answer:
      model: SmolLM2-1.7B-Instruct
      text: What should have happened when the user pressed Save on a note with an empty title?
      finish_reason: stop
      usage:
        input_tokens: 114
        output_tokens: 18
        cached_tokens: 0
  - id: 0#3
    section: Follow up
    tool:
      path: promptforge/user-input/question
      arguments:
        text: What should have happened when the user pressed Save on a note with an empty title?
      by: script
    answer:
      text: It happens every time, in version 2.3 on Android.
      trusted: true
  - id: 0#4
    section: Report
    chat:
      role: writer
      messages:
        - role: user
          content: |-
            Q: What did you do?
            A: I pressed Save on a note with an empty title.
            Q: What happened, and what should have happened?
            A: The app closed and my note was lost. It should have asked me for a title.
            Q: What should have happened when the user pressed Save on a note with an empty title?
            A: It happens every time, in version 2.3 on Android.


            Turn this interview into a short bug report with a title, the steps, and the expected and actual results.
    answer:
      model: SmolLM2-1.7B-Instruct
      text: |-
        Title: Issue with Saving Notes with Empty Titles on Android Version 2.3

        Steps:
        1. Open the app and navigate to the note creation screen.
        2. Press the "Save" button without entering a title.
        3. Observe that the app closes and the note is lost.

        Expected Results:
        - The app should ask for a title before saving the note.
        - The note should be saved with a title.

        Actual Results:
        - The app closes and the note is lost.
        - The note is saved without a title.
      finish_reason: stop
      usage:
        input_tokens: 145
        output_tokens: 121
        cached_tokens: 24
result: |-
  Title: Issue with Saving Notes with Empty Titles on Android Version 2.3

  Steps:
  1. Open the app and navigate to the note creation screen.
  2. Press the "Save" button without entering a title.
  3. Observe that the app closes and the note is lost.

  Expected Results:
  - The app should ask for a title before saving the note.
  - The note should be saved with a title.

  Actual Results:
  - The app closes and the note is lost.
  - The note is saved without a title.
