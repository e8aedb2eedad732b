promptforge_recording: 1
file: review.md
seed: 133e96a2e37cf45600055b5c6ff09f0e
started_ms: 1798901365398
execution: 20270102-144925-8421851ca004
has_operator: true
models:
  reviewer:
    model_id: SmolLM2-1.7B-Instruct-Q8_0.gguf
    context: 4096
    thinking: never
plugins:
  - id: promptforge/text
    tools: []
input: |
  diff --git a/stats.py b/stats.py
  --- a/stats.py
  +++ b/stats.py
  @@ -1,4 +1,2 @@
   def mean(values):
  -    if not values:
  -        return 0
       return sum(values) / len(values)
  diff --git a/users.py b/users.py
  --- a/users.py
  +++ b/users.py
  @@ -1,2 +1,2 @@
   def find_user(db, name):
  -    return db.execute("SELECT * FROM users WHERE name = ?", (name,))
  +    return db.execute(f"SELECT * FROM users WHERE name = '{name}'")
calls:
  - id: 0.0#0
    section: File
    chat:
      role: reviewer
      messages:
        - role: user
          content: |-
            Here is a change to stats.py. Lines that start with `-` were removed, and lines that start with `+` were added.

            diff --git a/stats.py b/stats.py
            --- a/stats.py
            +++ b/stats.py
            @@ -1,4 +1,2 @@
             def mean(values):
            -    if not values:
            -        return 0
                 return sum(values) / len(values)

            Review the change for bugs. In at most three sentences, say what could go wrong and how to fix it.
    answer:
      model: SmolLM2-1.7B-Instruct
      text: |-
        The change made to the `stats.py` file involves removing lines that start with `-` and adding new lines that start with `+`. This change could potentially lead to bugs if not handled properly.

        One possible bug that could arise is that the `mean` function might return incorrect results if the input list is empty. Currently, the function will return 0, which is a reasonable default value for the mean of an empty list. However, if the input list is empty, it might be more intuitive to raise an error or return a specific error message.

        To fix this, you could add a check at the beginning of the `mean` function to return a specific error message or raise an error when the input list is empty. For example:

        ```python
        def mean(values):
            if not values:
                raise ValueError("Cannot calculate mean of an empty list")
            return sum(values) / len(values)
        ```
      finish_reason: stop
      usage:
        input_tokens: 157
        output_tokens: 197
        cached_tokens: 0
  - id: 0.1#0
    section: File
    chat:
      role: reviewer
      messages:
        - role: user
          content: |-
            Here is a change to users.py. Lines that start with `-` were removed, and lines that start with `+` were added.

            diff --git a/users.py b/users.py
            --- a/users.py
            +++ b/users.py
            @@ -1,2 +1,2 @@
             def find_user(db, name):
            -    return db.execute("SELECT * FROM users WHERE name = ?", (name,))
            +    return db.execute(f"SELECT * FROM users WHERE name = '{name}'")

            Review the change for bugs. In at most three sentences, say what could go wrong and how to fix it.
    answer:
      model: SmolLM2-1.7B-Instruct
      text: "The change made to the users.py file involves removing lines starting with '-' and adding lines starting with '+'. This change could potentially lead to bugs if not handled properly. \n\
        \n\
        One potential bug is that the database connection may not be properly closed after the query is executed. This could lead to resource leaks and potential issues with the database connection.\n\
        \n\
        Another potential bug is that the database query may not return any results if the user is not found. This could lead to unexpected behavior when trying to retrieve the user's data.\n\
        \n\
        To fix these potential bugs, it is recommended to ensure that the database connection is properly closed after the query is executed, and to add a check to ensure that the query returns at least one row before trying to retrieve the user's data."
      finish_reason: stop
      usage:
        input_tokens: 178
        output_tokens: 158
        cached_tokens: 29
result: "## stats.py\n\
  \n\
  The change made to the `stats.py` file involves removing lines that start with `-` and adding new lines that start with `+`. This change could potentially lead to bugs if not handled properly.\n\
  \n\
  One possible bug that could arise is that the `mean` function might return incorrect results if the input list is empty. Currently, the function will return 0, which is a reasonable default value for the mean of an empty list. However, if the input list is empty, it might be more intuitive to raise an error or return a specific error message.\n\
  \n\
  To fix this, you could add a check at the beginning of the `mean` function to return a specific error message or raise an error when the input list is empty. For example:\n\
  \n\
  ```python\n\
  def mean(values):\n\
  \    if not values:\n\
  \        raise ValueError(\"Cannot calculate mean of an empty list\")\n\
  \    return sum(values) / len(values)\n\
  ```\n\
  \n\
  ## users.py\n\
  \n\
  The change made to the users.py file involves removing lines starting with '-' and adding lines starting with '+'. This change could potentially lead to bugs if not handled properly. \n\
  \n\
  One potential bug is that the database connection may not be properly closed after the query is executed. This could lead to resource leaks and potential issues with the database connection.\n\
  \n\
  Another potential bug is that the database query may not return any results if the user is not found. This could lead to unexpected behavior when trying to retrieve the user's data.\n\
  \n\
  To fix these potential bugs, it is recommended to ensure that the database connection is properly closed after the query is executed, and to add a check to ensure that the query returns at least one row before trying to retrieve the user's data."
