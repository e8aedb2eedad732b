"""The hover help of a prompt's ready-made names and frontmatter keys. A test holds these to the runtime's tables."""

from promptforge.contract import plugins
from promptforge.contract.editing import Kind, Name
from promptforge.engine.analysis.vocabulary import MEMBERS, PLUGIN_OF_TABLE

# Each name as it is used, with what it does.
_USAGES = {
    "args": "The argument string, as it was given.",
    "argv": "The declared arguments, by name. With no `args:` key it is `{prose = args}`.",
    "var": "JSON data that lasts from one section to the next. A call, arm or task gets a copy.",
    "prose": "The Markdown above this block, with its `{{ placeholders }}` filled in.",
    "item": "The member of the collection that this arm of a fan-out works on.",
    "ui": "Always nil in this runtime.",
    "jump(heading)": "Ends this section and goes on at a sibling or a child.",
    "call(heading, input?)": "Runs a sibling or a child, and returns its result. `input` replaces `args` there.",
    "fanout(heading, collection)": "Runs a section for each member at once, and returns the results in order.",
    "list_from_section(heading)": "The items of a section that holds only a list.",
    "log(message)": "Writes one line of at most 256 characters to the run's log.",
    "untrusted(text)": "The text in an envelope that tells the model to treat it as data.",
    "store": "The run's own files, which all its sections share.",
    "store.write(path, text)": "Creates or replaces a file, and its folders.",
    "store.append(path, text)": "Adds to a file, or creates it.",
    "store.str_replace(path, old, new)": "Replaces text that occurs exactly once in the file.",
    "store.delete(path)": "Removes a file or an empty folder, if it is there.",
    "store.read(path, first?, last?)": "The file's text, or those lines of it, counted from 1.",
    "store.read_numbered(path, first?, last?)": "The same as `store.read`, with each line's number in front.",
    "store.exists(path)": "Whether there is such a file or folder.",
    "store.glob(pattern)": "The matching files, sorted. `*` stays within a name, and `**` spans folders.",
    "models": "Chooses and asks the models behind the roles that `models:` declares.",
    "models.default(label)": "Sets the default role, once for the whole run, and returns its handle.",
    "models.use(label, options?)": "Selects a role for this section. The options are `temperature` and `max_tokens`.",
    "models.get(label)": "The handle of a role. It selects nothing.",
    "models.infer([handle,] prompt)": "Sends one message, with no tools, and returns the reply's text.",
    "models.loop([handle,] list, compactor?)": "Runs the model and its tools until it answers, appending to the list.",
    "messages": "Builds conversations for `models.loop`.",
    "messages.new()": "An empty message list. Add to it with `:system(text)` and `:user(text)`.",
    "compactors": "What `models.loop` may do when a conversation outgrows the model's window.",
    "compactors.fail": "The default compactor. It raises `context_exhausted`.",
    "compactors.summarise": "Has the model summarise the earlier turns, so that the loop can go on.",
    "tools": "Offers tools to the model, and calls them.",
    "tools.add(alias, description?)": "Offers a tool in this section. It also takes a list, or `'OWNER/PLUGIN/*'`.",
    "tools.always(alias, description?)": "Offers a tool from now on, in every section.",
    "tools.add_local(alias, description, params, handler)": "Offers a Lua function as a tool in this section.",
    "tools.call(alias, args?)": "Calls a tool, offered or not, by its alias or its path.",
    "tools.calls[alias]": "How often this section has called a tool. The table is nil before the first call.",
    "tools.allow_tasks(headings?)": "Lets the model start tasks, at those sections only if you list them.",
    "tasks": "Runs sections beside this one.",
    "tasks.spawn(heading, {input, item, index}?)": "Starts a task, and returns its handle.",
    "tasks.join(handles, {timeout}?)": "Waits for all. Returns a list of `{task, ok, result}`, and if time ran out.",
    "tasks.join_any(handles, {timeout}?)": "Waits for the first. Returns its handle, `ok` and its result.",
    "tasks.cancel(handle)": "Stops a task at once.",
    "tasks.ready(handle)": "Whether a task has ended. This does not wait.",
    "tasks.status(handle)": "A table with the task's `state`, `section`, `turns`, `note` and more.",
    "tasks.pending({origin}?)": "The handles of the live tasks that were started from here.",
    "tasks.note(text)": "Sets the running task's note, which `tasks.status` shows.",
    "tasks.concurrency(n)": "Lowers the number of tasks and arms that may run at once from here.",
    "sys": "Facts about the run. Reading one that is not there is an error.",
    "sys.when": "The run's start, as `2027-01-02T09:30:00Z`. There is no other clock.",
    "sys.execution": "The run's id.",
    "sys.section_name": "The name of the running section.",
    "sys.section_count": "The number of `##` sections.",
    "sys.id": "The id of this entry into a section, such as `0.2.1`.",
    "sys.taskid": "The id of the running task, such as `0.2`.",
    "sys.index": "The position of this arm in its fan-out, in the arm's first section only.",
    "sys.model": "The selected model's id, after the section's first tool call.",
    "input": "Asks the person who runs the prompt.",
    "input.ask()": "Waits for the person's next line. Returns it, and whether anyone is there.",
    "input.connected()": "Whether anyone is there to answer.",
    "json": "Reads and writes JSON, and asks for typed answers.",
    "json.decode(text)": "The value that the JSON text holds. Null reads as nil.",
    "json.encode(value)": "Compact JSON with sorted keys.",
    "json.infer([handle,] prompt, schema)": "Asks the model for a value that fits a JSON Schema, and returns it.",
    "text": "Works on text by Unicode character.",
    "text.len(s)": "The number of characters.",
    "text.sub(s, i, j)": "The characters from `i` to `j`.",
    "text.upper(s)": "The text in upper case.",
    "text.lower(s)": "The text in lower case.",
    "text.trim(s)": "The text without the white space at its ends.",
    "text.split(s, separator?)": "The pieces between each plain separator. Without one, the words.",
    "text.lines(s)": "The lines, ended by LF or CRLF.",
    "text.tokens(s)": "An estimate of the tokens: one for every four bytes.",
    "text.chunks(s, tokens)": "Pieces of at most that size, cut at headings, paragraphs or sentences where it can.",
    "files": "Reads the files that were passed with `--files` and `--input`.",
    "files.list()": "The names of the files that were passed in.",
    "files.text(name)": "The text of such a file: a PDF, an Office file, a web page or plain text.",
    "files.image(name)": "Such an image, as a content part for a message.",
    "files.search(query, count?, options?)": "The passages that match best, each as `{name, line, text, page, row}`.",
    "files.pages(name)": "Such a file's pages, each as `{number, text, image}`. An image is drawn only if it is sent.",
    "prompts": "Uses other files. A path is a string literal, and starts at this file's folder.",
    "prompts.run(path, args?, {input = text}?)": "Runs another prompt, and returns its result.",
    "prompts.offer(path)": "Offers another prompt to the model as a tool in this section.",
    "prompts.require(path)": "The value that a Lua file returns.",
}
ENGINE = {usage.partition("(")[0].partition("[")[0]: (usage, meaning) for usage, meaning in _USAGES.items()}

_FILE_KEYS = {"path": "The file's name in the run's store.", "description": "What the file holds."}

# The keys of each mapping, by the keys above it. `*` is a name that the author chose.
KEYS: dict[tuple[str, ...], dict[str, str]] = {
    (): {
        "name": "The prompt's name. It need not match the file's.",
        "description": "What the prompt does. Listings show it, and so does a model that has the prompt as a tool.",
        "promptforge": "The version of the language, which is `0`.",
        "max_tool_iterations": "The rounds that one `models.loop` may take, from 1 to 1000. The default is 24.",
        "input": "The file that `--input` supplies, as `{path, description}`.",
        "output": "The file that the run must write and `--output` receives, as `{path, description}`.",
        "plugins": "The Plugins that the prompt needs, such as `promptforge/web`.",
        "tools": "An alias for each tool, such as `search: promptforge/web/search`.",
        "args": "The arguments, which become the fields of `argv`.",
        "models": "The roles that models play here, such as `writer: {}`. Whoever runs the prompt chooses the models.",
    },
    ("input",): _FILE_KEYS,
    ("output",): _FILE_KEYS,
    ("plugins",): {
        "ref": "The Plugin's id.",
        "optional": "If true, the prompt also runs where the Plugin is missing.",
        "config": "Any YAML. No Plugin reads it.",
    },
    ("args", "*"): {
        "type": "`string`, `boolean`, `integer` or `number`.",
        "optional": "If true, the argument may be left out.",
        "default": "The value when none is given.",
        "description": "What the argument is for.",
    },
    ("models", "*"): {
        "keywords": "What kind of model suits the role, such as `fast` or `thinking`.",
        "min_context": "The smallest context window that will do, in tokens.",
        "description": "What the role is for.",
    },
}

PLUGINS = {
    plugins.WEB: "Has tools that search the web and fetch pages.",
    **{plugin: f"Defines the table `{table}`. {ENGINE[table][1]}" for table, plugin in PLUGIN_OF_TABLE.items()},
}


def ready_made(dotted: str) -> Name:
    """A global such as `store`, or a member such as `store.read`."""
    table, _, member = dotted.partition(".")
    if dotted in ENGINE:
        usage, meaning = ENGINE[dotted]
        text = f"```lua\n{usage}\n```\n\n{meaning}"
        if table in PLUGIN_OF_TABLE:
            text += f"\n\nIt needs `{PLUGIN_OF_TABLE[table]}` under `plugins:`."
        kind: Kind = "function" if "(" in usage else "variable"
    else:
        text = f"`{dotted}` is part of [standard Lua](https://www.lua.org/manual/5.5/manual.html#pdf-{dotted})."
        kind = "function"
    return Name(member or table, "table" if dotted in MEMBERS else kind, text)
