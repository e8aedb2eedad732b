promptforge_recording: 1
file: summarise.md
seed: 45cc57ee2b890a592cc48535785543f4
started_ms: 1798901220710
execution: 20270102-144700-c101b948f717
has_operator: true
models:
  writer:
    model_id: SmolLM2-1.7B-Instruct-Q8_0.gguf
    context: 4096
    thinking: never
plugins:
  - id: promptforge/files
    tools: []
  - id: promptforge/text
    tools: []
arguments:
  piece: "200"
input: |
  # Checkout outage

  A made-up incident report, for trying the examples.

  ## What happened

  At 09:12 a routine deployment changed the size of the checkout service's database pool from 50 connections to 5. The
  change was meant for the staging system, and reached production because both read one settings file. Traffic was light,
  so nothing failed at first. By 09:40 the morning's orders had filled the pool, and requests began to queue and then to
  time out. For 47 minutes about a third of all checkouts failed, and some 1,200 orders were lost or delayed.

  ## How it was found

  The first sign was a customer's message at 09:52. No alert had fired, because the health check does not touch the
  database and went on passing. The engineer on call first suspected the payment provider, and spent 20 minutes ruling
  that out. A graph of waiting connections then pointed to the pool, and the deployment log to the change. Rolling it back
  took four minutes, and the service had recovered by 10:27.

  ## What will change

  Staging and production will get separate settings files, and a change to the production file will need a second
  reviewer. The health check will run a real query. A new alert will fire when more than 2% of checkouts fail within five
  minutes. Customers whose orders failed will get a message and free delivery on their next order. All four changes are
  due within two weeks.
calls:
  - id: 0#0
    section: Condense
    file:
      name: document
      form: text
    answer: |
      # Checkout outage

      A made-up incident report, for trying the examples.

      ## What happened

      At 09:12 a routine deployment changed the size of the checkout service's database pool from 50 connections to 5. The
      change was meant for the staging system, and reached production because both read one settings file. Traffic was light,
      so nothing failed at first. By 09:40 the morning's orders had filled the pool, and requests began to queue and then to
      time out. For 47 minutes about a third of all checkouts failed, and some 1,200 orders were lost or delayed.

      ## How it was found

      The first sign was a customer's message at 09:52. No alert had fired, because the health check does not touch the
      database and went on passing. The engineer on call first suspected the payment provider, and spent 20 minutes ruling
      that out. A graph of waiting connections then pointed to the pool, and the deployment log to the change. Rolling it back
      took four minutes, and the service had recovered by 10:27.

      ## What will change

      Staging and production will get separate settings files, and a change to the production file will need a second
      reviewer. The health check will run a real query. A new alert will fire when more than 2% of checkouts fail within five
      minutes. Customers whose orders failed will get a message and free delivery on their next order. All four changes are
      due within two weeks.
  - id: 0#1
    section: Sum up
    chat:
      role: writer
      messages:
        - role: user
          content: |-
            A routine database pool change from 50 to 5 connections caused a significant outage, resulting in 1,200 lost or delayed orders and persisting for 47 minutes. The issue was initially dismissed by a health check, but a graph of waiting connections and deployment log revealed the change as the cause. The service recovered by 10:27.

            1. Staging and production settings will have separate files, requiring a second review for changes.
            2. A real query will be run during the health check, and a new alert will fire when more than 2% of checkout failures occur within five minutes.

            These are notes on one document. Summarise it in one short paragraph.
    answer:
      model: SmolLM2-1.7B-Instruct
      text: A database pool change from 50 to 5 connections caused a significant outage, resulting in 1,200 lost or delayed orders and persisting for 47 minutes. The issue was initially dismissed by a health check, but a graph of waiting connections and deployment log revealed the change as the cause. The service recovered by 10:27.
      finish_reason: stop
      usage:
        input_tokens: 177
        output_tokens: 76
        cached_tokens: 24
  - id: 0.0#0
    section: Piece
    chat:
      role: writer
      messages:
        - role: user
          content: |-
            # Checkout outage

            A made-up incident report, for trying the examples.

            ## What happened

            At 09:12 a routine deployment changed the size of the checkout service's database pool from 50 connections to 5. The
            change was meant for the staging system, and reached production because both read one settings file. Traffic was light,
            so nothing failed at first. By 09:40 the morning's orders had filled the pool, and requests began to queue and then to
            time out. For 47 minutes about a third of all checkouts failed, and some 1,200 orders were lost or delayed.



            State the main facts of the text above in two short sentences. Keep its numbers.
    answer:
      model: SmolLM2-1.7B-Instruct
      text: A routine deployment changed the size of the checkout service's database pool from 50 connections to 5, affecting both the staging and production systems. This change led to a significant outage, causing about 1,200 orders to be lost or delayed, with the issue persisting for 47 minutes.
      finish_reason: stop
      usage:
        input_tokens: 190
        output_tokens: 65
        cached_tokens: 0
  - id: 0.1#0
    section: Piece
    chat:
      role: writer
      messages:
        - role: user
          content: |-
            ## How it was found

            The first sign was a customer's message at 09:52. No alert had fired, because the health check does not touch the
            database and went on passing. The engineer on call first suspected the payment provider, and spent 20 minutes ruling
            that out. A graph of waiting connections then pointed to the pool, and the deployment log to the change. Rolling it back
            took four minutes, and the service had recovered by 10:27.



            State the main facts of the text above in two short sentences. Keep its numbers.
    answer:
      model: SmolLM2-1.7B-Instruct
      text: The first sign of an issue was a customer's message at 09:52, which was initially ruled out by the health check not touching the database. A graph of waiting connections pointed to the pool, and the deployment log revealed the change as the cause. The service recovered by 10:27.
      finish_reason: stop
      usage:
        input_tokens: 154
        output_tokens: 66
        cached_tokens: 24
  - id: 0.2#0
    section: Piece
    chat:
      role: writer
      messages:
        - role: user
          content: |-
            ## What will change

            Staging and production will get separate settings files, and a change to the production file will need a second
            reviewer. The health check will run a real query. A new alert will fire when more than 2% of checkouts fail within five
            minutes. Customers whose orders failed will get a message and free delivery on their next order. All four changes are
            due within two weeks.


            State the main facts of the text above in two short sentences. Keep its numbers.
    answer:
      model: SmolLM2-1.7B-Instruct
      text: Staging and production settings will have separate files, requiring a second review for changes to production. The health check will run a real query, and a new alert will fire when more than 2% of checkout failures occur within five minutes.
      finish_reason: stop
      usage:
        input_tokens: 135
        output_tokens: 49
        cached_tokens: 25
  - id: 0.3#0
    section: Piece
    chat:
      role: writer
      messages:
        - role: user
          content: |-
            A routine deployment changed the size of the checkout service's database pool from 50 connections to 5, affecting both the staging and production systems. This change led to a significant outage, causing about 1,200 orders to be lost or delayed, with the issue persisting for 47 minutes.

            The first sign of an issue was a customer's message at 09:52, which was initially ruled out by the health check not touching the database. A graph of waiting connections pointed to the pool, and the deployment log revealed the change as the cause. The service recovered by 10:27.



            State the main facts of the text above in two short sentences. Keep its numbers.
    answer:
      model: SmolLM2-1.7B-Instruct
      text: A routine database pool change from 50 to 5 connections caused a significant outage, resulting in 1,200 lost or delayed orders and persisting for 47 minutes. The issue was initially dismissed by a health check, but a graph of waiting connections and deployment log revealed the change as the cause. The service recovered by 10:27.
      finish_reason: stop
      usage:
        input_tokens: 180
        output_tokens: 77
        cached_tokens: 24
  - id: 0.4#0
    section: Piece
    chat:
      role: writer
      messages:
        - role: user
          content: |-
            Staging and production settings will have separate files, requiring a second review for changes to production. The health check will run a real query, and a new alert will fire when more than 2% of checkout failures occur within five minutes.

            State the main facts of the text above in two short sentences. Keep its numbers.
    answer:
      model: SmolLM2-1.7B-Instruct
      text: |-
        1. Staging and production settings will have separate files, requiring a second review for changes.
        2. A real query will be run during the health check, and a new alert will fire when more than 2% of checkout failures occur within five minutes.
      finish_reason: stop
      usage:
        input_tokens: 97
        output_tokens: 54
        cached_tokens: 24
order: |
  0#0 0.0#0 0.1#0 0.2#0 0.3#0 0.4#0 0#1
result: A database pool change from 50 to 5 connections caused a significant outage, resulting in 1,200 lost or delayed orders and persisting for 47 minutes. The issue was initially dismissed by a health check, but a graph of waiting connections and deployment log revealed the change as the cause. The service recovered by 10:27.
wrote:
  notes.md: "A routine deployment changed the size of the checkout service's database pool from 50 connections to 5, affecting both the staging and production systems. This change led to a significant outage, causing about 1,200 orders to be lost or delayed, with the issue persisting for 47 minutes.\n\
    \n\
    The first sign of an issue was a customer's message at 09:52, which was initially ruled out by the health check not touching the database. A graph of waiting connections pointed to the pool, and the deployment log revealed the change as the cause. The service recovered by 10:27.\n\
    \n\
    Staging and production settings will have separate files, requiring a second review for changes to production. The health check will run a real query, and a new alert will fire when more than 2% of checkout failures occur within five minutes.\n\
    \n\
    A routine database pool change from 50 to 5 connections caused a significant outage, resulting in 1,200 lost or delayed orders and persisting for 47 minutes. The issue was initially dismissed by a health check, but a graph of waiting connections and deployment log revealed the change as the cause. The service recovered by 10:27.\n\
    \n\
    1. Staging and production settings will have separate files, requiring a second review for changes.\n\
    2. A real query will be run during the health check, and a new alert will fire when more than 2% of checkout failures occur within five minutes.\n\
    \n"
