"""A prompt that misbehaves on request, for showing that one bad run leaves the others alone."""

from support.prompts import prompt

LIMITS = "[limits]\nlua_seconds = 0.5\n"
WAYS = ("loop", "pattern", "bomb")
PROMPT = prompt("""
if args == "loop" then while true do end end
if args == "pattern" then string.find(("a"):rep(200), ("a-"):rep(30) .. "b") end
if args == "bomb" then local s = ("x"):rep(1 << 40) end
return "fine " .. args
""")
