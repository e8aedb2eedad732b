"""`var`, JSON and iteration order."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.cores import drive, result_of
from support.prompts import prompt, section

JSON_PLUGIN = "plugins: [promptforge/json]"

scalars = (
    st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(allow_nan=False, allow_infinity=False) | st.text()
)
documents = st.recursive(
    scalars | st.none(), lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=15
)


@given(documents)
def test_any_json_survives_var_a_call_and_a_fanout(document):
    source = prompt(
        "var.kept = json.decode(args) return call('### Called')",
        section("### Called", "return fanout('#### Arm', {var.kept})[1].text"),
        section("#### Arm", "return json.encode(item)"),
        front=JSON_PLUGIN,
    )
    result = result_of(source, args=json.dumps([document]))
    assert json.dumps(json.loads(result)) == json.dumps([document], sort_keys=True)


EDITS = st.lists(
    st.sampled_from(
        [
            "table.insert(l, {n = N})",
            "table.insert(l, 1, {n = N})",
            "l[#l + 1] = {n = N}",
            "table.remove(l)",
            "held = table.remove(l, 1) or held",
            "held = l[#l] or held",
            "held.n = held.n + 100",
            "table.sort(l, function(a, b) return a.n % 3 > b.n % 3 end)",
            "for _, row in pairs(l) do row.n = row.n + 1 end",
            "l[#l > 0 and #l or 1] = nil",
        ]
    ),
    max_size=12,
)


@given(EDITS)
def test_a_list_in_var_behaves_as_a_plain_one(edits):
    body = "\n".join(edit.replace("N", str(number)) for number, edit in enumerate(edits))
    lua = f"""
    local function edit(l) local held = {{n = 0}} {body} return json.encode(l) end
    var.l = json.decode('[]')
    return edit(var.l) == edit(json.decode('[]'))
    """
    assert result_of(prompt(lua, front=JSON_PLUGIN)) == "true"


@pytest.mark.parametrize(
    ("lua", "message"),
    [
        ("var.t = {a = {1, nil, 3}}", "var.t.a must be JSON data, got a sequence with a hole"),
        ("var.t = {{math.huge}}", "var.t[1][1] must be JSON data, got an infinity"),
        ("var.t = {1} var.t.name = 'x'", "var.t must be JSON data, got a table with both a sequence and named keys"),
        ("var.t = {1, 2} var.t[1] = nil", "var.t must be JSON data, got a sequence with a hole"),
        ("var.t = {} var.t[2] = 1", "var.t must be JSON data, got a sequence with a hole"),
        ("var.t = {} var.t[0] = 1", "var.t[0] cannot be set"),
        ("var[1] = 1", "var[1] cannot be set"),
        ("var.s = '\\xff'", "var.s must be JSON data, got a string that is not UTF-8"),
        ("local t = {} t.t = t var.t = t", "a table that contains itself"),
    ],
)
def test_data_with_no_json_form_is_refused_by_its_path(lua, message):
    assert message in drive(prompt(lua)).error.message


def test_a_list_may_be_filled_out_of_order():
    source = prompt("var.l = {} var.l[2] = 'b' var.l[1] = 'a'", section("## Next", "return prose", "{{ var.l }}"))
    assert result_of(source) == '["a","b"]'


def test_fanout_results_keep_their_data_in_var():
    source = prompt("var.r = fanout('### A', {7}) return prose", section("### A", "return 'x'"), prose="{{ var.r }}")
    assert result_of(source) == '[{"exhausted":false,"item":7,"ok":true,"text":"x"}]'


KEYS = st.sets(
    st.integers(-3, 90).map(str) | st.sampled_from(["true", "false", "0.5", "'a'", "'B'", "'é'"]), max_size=90
)


@given(KEYS, st.integers(1, 4))
def test_next_agrees_with_pairs_while_keys_are_cleared(keys, every):
    lua = f"""
    local t, by_pairs, by_next = {{}}, {{}}, {{}}
    for _, key in ipairs({{{", ".join(sorted(keys))}}}) do t[key] = true end
    for key in pairs(t) do by_pairs[#by_pairs + 1] = tostring(key) end
    for key in next, t do
      by_next[#by_next + 1] = tostring(key)
      if #by_next % {every} == 0 then t[key] = nil end
    end
    return #by_pairs .. '|' .. table.concat(by_pairs, ' ') .. '|' .. table.concat(by_next, ' ')
    """
    count, by_pairs, by_next = result_of(prompt(lua)).split("|")
    assert (int(count), by_next) == (len(keys), by_pairs)


@pytest.mark.parametrize("size", [3, 200])
def test_next_sees_keys_added_ahead_of_it(size):
    lua = f"""
    local queue, count = {{}}, 0
    for n = 1, {size} do queue[n] = n end
    for n in next, queue do count = count + 1 if n <= {size} then queue[#queue + 1] = 0 end end
    return count
    """
    assert result_of(prompt(lua)) == str(2 * size)


@given(st.lists(st.integers(0, 5), max_size=40))
def test_sort_is_stable(ranks):
    rows = ", ".join(f"{{{rank}, {index}}}" for index, rank in enumerate(ranks))
    lua = f"""
    local rows, out = {{{rows}}}, {{}}
    table.sort(rows, function(a, b) return a[1] < b[1] end)
    for n, row in ipairs(rows) do out[n] = row[2] end
    return table.concat(out, ' ')
    """
    assert result_of(prompt(lua)).split() == [str(index) for index in sorted(range(len(ranks)), key=ranks.__getitem__)]


def test_a_missing_placeholder_is_located_and_guessed():
    error = drive(prompt("var.topic = 1 return prose", prose="One.\nAbout {{ var.topc }}")).error
    assert (error.line, error.column, error.hint) == (12, 7, "did you mean `topic`?")
