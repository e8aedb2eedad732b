import asyncio
import json
import sys
from pathlib import Path

from models.backend import Flaky, on_stage

PROMPT = """\
---
name: many
description: d
promptforge: 0
models: {w: {}}
---

# Many

## Main

```lua
local numbers, replies = {}, {}
for n = 1, 2000 do numbers[n] = tostring(n) end
for n, arm in ipairs(fanout('### Arm', numbers)) do replies[n] = arm.text end
return table.concat(replies, ',')
```

### Arm

```lua
return models.infer(w, item)
```
"""


@on_stage
async def test_two_thousand_arms_all_return_in_order_when_one_request_in_ten_fails(scene, tmp_path):
    flaky = Flaky()
    server = await scene.server(otherwise=flaky)
    (tmp_path / "c.toml").write_text(f'[models.m]\nbase_url = "{server.url}/v1"')
    (tmp_path / "p.md").write_text(PROMPT)
    words = ["run", tmp_path / "p.md", "--config", tmp_path / "c.toml", "--concurrency", "200", "--json"]
    run = await asyncio.create_subprocess_exec(
        Path(sys.executable).with_name("promptforge"), *words, stdout=asyncio.subprocess.PIPE
    )
    report = json.loads((await run.communicate())[0])
    assert report.get("result") == ",".join(str(n) for n in range(1, 2001)), report
    assert flaky.tries.total() > 2150
