import json
import threading

import pytest

from safetools import SchemaError, SchemaNameError, Toolbox, ToolFileError
from safetools._tools.size import MAX_BYTES

from support import obj, rules, tool

FORMATS = {
    "json": """[
  {"name": "t",
   "parameters": {"type": "object", "properties": {
     "@": {"type": "string", "description": "é"}}}}
]
""",
    "jsonc": """[ // it's a {list: "of tools
  {"name": "t", /* a: [ */
   "parameters": {"type": "object", "properties": {
     "@": {"type": "string", "description": "é",},},},},
]
""",
    "json5": """// 'tools'
[{name: 't', description: 'it\\'s a: // "text" }',
  parameters: {type: 'object', properties: {
     @: {type: 'string', description: 'é', maxLength: 0x10}}}}]
""",
    "jsonl": '\n\n\n{"name": "t", "parameters": {"type": "object", "properties": '
    '{"@": {"type": "string", "description": "é"}}}}\n',
    "yaml": """- name: t
  parameters:
    properties:
      @: {type: string, description: é}
    type: object
""",
    "toml": """[[tools]]
name = "t"
parameters.type = "object"
parameters.properties.@ = {type = "string", description = "é"}
""",
}
SAVED = {
    "clean": str.encode,
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "blank lines": lambda text: f"{text}\n  \n\n".encode(),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
}


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        content = content if isinstance(content, str | bytes) else json.dumps(content)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def loaded(path, **options):
    toolbox = Toolbox(**options)
    toolbox.load(path)
    return toolbox.tools[0].function_declarations


def names(toolbox):
    return [each.name for group in toolbox.tools for each in group.function_declarations]


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize(
    ("extension", "place"),
    [
        ("json", (4, 6)),
        ("jsonc", (4, 6)),
        ("json5", (4, 6)),
        ("jsonl", (4, 63)),
        ("yaml", (4, 7)),
        ("toml", (None, None)),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(write, extension, place, saved):
    def file(name):
        return write(
            f"tools.{extension.upper()}", SAVED[saved](FORMATS[extension].replace("@", name))
        )

    if saved == "PowerShell" and extension in ("jsonl", "toml"):
        with pytest.raises(ToolFileError, match="not UTF-8"):
            loaded(file("a"))
        return
    assert loaded(file("a"))[0].parameters.properties["a"].description == "é"
    with pytest.raises(SchemaNameError) as caught:
        loaded(path := file("in"))
    (finding,) = caught.value.findings
    assert (finding.file, finding.line, finding.column) == (str(path), *place)


def test_yaml_keys_are_names_and_dates_are_text(write):
    text = """
name: t
inputSchema:
  type: object
  required: [on, no]
  properties: {on: {}, no: {}, y: {}, true: {}, null: {}, 1.10: {}}
  default: [2024-01-02, 2024-13-45, 2024-01-02T03:04:05Z, =, yes, 1:30, 2024_01, 1, 1.5, true, ~]
"""
    schema = loaded(write("t.yaml", text), auto_rename=True)[0].parameters_json_schema
    assert list(schema["properties"]) == ["on", "no", "y", "true", "null", "1.10"]
    assert schema["required"] == ["on", "no"]
    texts = ["2024-01-02", "2024-13-45", "2024-01-02T03:04:05Z", "=", "yes", "1:30", "2024_01"]
    assert schema["default"] == [*texts, 1, 1.5, True, None]


def test_a_yaml_number_with_underscores_is_one_where_a_number_belongs(write):
    text = """
name: t
inputSchema:
  type: object
  properties:
    a: {type: integer, maximum: 10_000, default: 1_000, minimum: "1_0"}
    b: {type: string, maxLength: 1_024, default: 2024_01}
    c: {type: [integer, "null"], enum: [1_000, 2]}
"""
    assert loaded(write("t.yaml", text))[0].parameters_json_schema["properties"] == {
        "a": {"type": "integer", "maximum": 10_000, "default": 1000, "minimum": "1_0"},
        "b": {"type": "string", "maxLength": 1024, "default": "2024_01"},
        "c": {"type": ["integer", "null"], "enum": [1000, 2]},
    }


@pytest.mark.parametrize(
    ("start", "written", "value"),
    [
        ("", "[a?, :b, http://c]", ["a?", ":b", "http://c"]),
        ("", "[&a:b c, *a:b ]", ["c", "c"]),
        ("", "[&a.b c, *a.b]", ["c", "c"]),
        ("", r'"\ud83d"', "\ud83d"),
        ("", "[yes, 010, 0o10, 1e3]", ["yes", 10, 8, 1000.0]),
        ("%YAML 1.1\n---\n", "[yes, 010]", [True, 8]),
    ],
    ids=ascii,
)
def test_yaml_that_libyaml_would_misread_keeps_its_meaning(write, start, written, value):
    text = f"{start}name: t\ninputSchema:\n  type: object\n  default: {written}"
    assert loaded(write("t.yaml", text))[0].parameters_json_schema["default"] == value


@pytest.mark.parametrize("comment", ["", "# Careful !\n"])
@pytest.mark.parametrize(
    "text",
    [
        "- name: t\t\n  description: a\tb\t\n",
        "- name:\tt\n  description:\t'a\tb'\t# note\n",
        "-\t{name: t,\tdescription: a\tb\t}\t\n\t\n",
        "- name: !!str\tt\n\t# note\n  description: &d\t|-\t# note\n    a\tb\n",
    ],
    ids=ascii,
)
def test_yaml_takes_a_tab_anywhere_but_as_indentation(write, comment, text):
    (declaration,) = loaded(write("t.yaml", comment + text))
    assert (declaration.name, declaration.description) == ("t", "a\tb")


@pytest.mark.parametrize("text", ["x:\n\ty: 1", "x:\n  y:\n    a: b\n\t\tc: d", "x: a\n\tb"])
def test_yaml_that_is_indented_with_tabs_is_refused(write, text):
    with pytest.raises(ToolFileError, match="indent with spaces"):
        loaded(write("t.yaml", f"name: t\n{text}"))


@pytest.mark.parametrize(
    "written", ["|\n  {0}\n  {0}\n", '"{0}"', "'it''s {0}'", "a # {0}"], ids=ascii
)
def test_signs_in_a_yaml_text_do_not_count_as_values(write, monkeypatch, written):
    monkeypatch.setattr("safetools._files.yaml_documents.MAX_VALUES", 10)
    text = "name: t\ndescription: " + written.format("- a: [b, c], " * 20)
    assert loaded(write("t.yaml", text))[0].name == "t"


def sharing(anchor, tools):
    uses = "".join(f"- {{name: t{n}, inputSchema: *top}}\n" for n in range(tools))
    return f"{anchor}\ntools:\n{uses}"


def many_subschemas():
    levels = ["a0: &a0 {type: string}"]
    for n in range(5):
        members = ", ".join(f"p{k}: *a{n}" for k in range(10))
        levels.append(
            f"a{n + 1}: &{'top' if n == 4 else f'a{n + 1}'} {{properties: {{{members}}}}}"
        )
    return sharing("\n".join(levels), 60)


TOO_MUCH = {
    "subschemas.yaml": many_subschemas,
    "text.yaml": lambda: sharing(f"a: &top {{description: {'x' * 1_000_000}}}", 101),
    "values.yaml": lambda: "name: t\nx:\n" + "- [a, b, c, d]\n" * 210_000,
    "values.json": lambda: '{"name": "t", "x": [' + "[]," * 2_000_000 + "1]}",
    "values.json5": lambda: "{name: 't', x: [" + "[]," * 2_000_000 + "]}",
    "values.toml": lambda: 'name = "t"\nx = [' + "1," * 1_000_000 + "]",
    "tools.jsonl": lambda: "".join(f'{{"name": "t{n}"}}\n' for n in range(50_001)),
    "tools.json": lambda: json.dumps([{"name": f"t{n}"} for n in range(50_001)]),
}


@pytest.mark.parametrize("name", TOO_MUCH)
@pytest.mark.slow
def test_a_file_past_a_limit_is_refused(write, name):
    with pytest.raises(SchemaError) as caught:
        loaded(write(name, TOO_MUCH[name]()))
    assert rules(caught.value) == ["size-limit"]


def test_the_limits_hold_for_a_folder_as_a_whole_but_not_for_its_other_files(write, tmp_path):
    write("data.json", '{"rows": [' + "[]," * 2_000_000 + "1]}")
    write("a.yaml", sharing(f"a: &top {{type: object, description: {'x' * 1_000_000}}}", 1))
    assert len(loaded(tmp_path)) == 1
    for name in "bc":
        write(f"{name}.yaml", sharing(f"a: &top {{description: {'x' * 1_000_000}}}", 60))
    with pytest.raises(SchemaError, match=r"c\.yaml.*size-limit"):
        loaded(tmp_path)


def test_toml_dates_are_text(write):
    text = (
        'name = "t"\ninputSchema = {type = "object", default = [2024-01-02, 2024-01-02T03:04:05Z]}'
    )
    assert loaded(write("t.toml", text))[0].parameters_json_schema["default"] == [
        "2024-01-02",
        "2024-01-02T03:04:05Z",
    ]


@pytest.mark.filterwarnings("error")
def test_an_anchor_may_be_defined_again(write):
    text = """
- {name: a, description: &d A}
- {name: b, description: &d B}
- {name: c, description: *d}
"""
    assert [each.description for each in loaded(write("t.yaml", text))] == ["A", "B", "B"]


def test_yaml_documents_anchors_and_merge_keys(write):
    text = """
common: &common {from: {type: string}, to: {type: string}}
tools:
  - name: a
    inputSchema: {type: object, properties: {<<: *common, to: {type: integer}}}
---
---
name: b
"""
    first, second = loaded(path := write("t.yml", text), auto_rename=True)
    assert first.parameters_json_schema == obj("from", {"to": {"type": "integer"}})
    assert second.name == "b"
    with pytest.raises(SchemaNameError, match=r"t\.yml:2:18"):
        loaded(path)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("t.json", "", r"t\.json: the file is empty"),
        ("t.yaml", "# nothing yet\n", "the file is empty"),
        ("t.toml", "\n", "the file is empty"),
        ("t.json", '[\n{"name": "t"', r"t\.json:2:13: .*ends too early"),
        ("t.json", '[{"name": "t",}]', r"t\.json:1:1[45]: "),
        ("t.json", '{"name": "a"}\n{"name": "b"}', r":2:1: .*\n.*\.jsonl"),
        ("t.jsonl", '{"name": "a"}\n{"name":', r"t\.jsonl:2:9: "),
        ("t.jsonc", "// nothing yet", "the file is empty"),
        ("t.jsonc", '[\n{"name": "t"', r"t\.jsonc:2:1: .*unclosed object"),
        ("t.json5", "{name: 't'\n a: 1}", r"t\.json5:2:2: "),
        ("t.json5", "{name: 'a', // name:\n 'name': 'b'}", ":2:2: the key 'name' is repeated"),
        ("t.json5", "{name: 't', x: [+Infinity]}", ":1:17: JSON has no NaN"),
        pytest.param("t.json5", "[" * 200_000, "nested too deeply", id="deep JSON5"),
        ("t.yaml", "name: *gone", ":1:7: .*undefined alias"),
        ("t.yaml", "- name: [t\n", r"t\.yaml:2:1: this is not valid YAML"),
        ("t.toml", "name = ", "not valid TOML"),
        ("t.json", '[{"name": "a",\n "name": "b"}]', r":2:2: the key 'name' is repeated"),
        ("t.yaml", "<<: {a: 1}\nname: a\nname: b", r":3:1: the key 'name' is repeated"),
        ("t.toml", 'name = "a"\nname = "b"', "line 2"),
        ("t.json", '{"name": "t", "x": [NaN]}', ":1:21: JSON has no NaN"),
        ("t.yaml", "name: t\nx: .inf", ":2:4: JSON has no NaN"),
        ("t.yaml", "name: !!python/object/apply:os.getcwd []", ":1:7: the tag"),
        ("t.yaml", "name: !include other.yaml", "the tag '!include'"),
        ("t.yaml", "name: t\nx: &x [*x]", "contains itself"),
        ("t.yaml", 'name: "\\U99999999"', "cannot be read"),
        ("t.yaml", "name: !!int x", "not a valid int"),
        ("t.json", '{"name": "é"}'.encode("cp1252"), "save it as UTF-8"),
        ("t.yaml", "name: é".encode("cp1252"), "save it as UTF-8"),
        ("t.json", '{"name": "app", "version": "1.0"}', "holds no tools"),
        ("t.json", '{"tools": []}', "holds no tools"),
        ("t.txt", '{"name": "t"}', "extension"),
        pytest.param("t.json", "[" * 200_000, "nested too deeply", id="deep JSON"),
        pytest.param("t.yaml", "- " * 3000, "nested too deeply", id="deep YAML"),
    ],
)
def test_a_bad_file_is_named_with_the_place_and_the_cause(write, name, content, words):
    with pytest.raises(ToolFileError, match=words):
        loaded(write(name, content))


def test_a_missing_file_and_one_over_the_limit(tmp_path):
    with pytest.raises(ToolFileError, match=r"t\.json: cannot read the file"):
        loaded(tmp_path / "t.json")
    with (tmp_path / "t.json").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(ToolFileError, match="over 50 MB"):
        loaded(tmp_path / "t.json")


@pytest.mark.parametrize("use", ["[{name: t, inputSchema: {enum: *a30}}]", "[{name: t}, *a30]"])
def test_anchors_count_as_they_would_be_sent(write, use):
    anchors = "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(30))
    with pytest.raises(SchemaError) as caught:
        loaded(write("t.yaml", f"a0: &a0 []\n{anchors}tools: {use}"))
    assert rules(caught.value) == ["size-limit"]


def test_a_reload_replaces_what_the_file_brought_and_keeps_the_handlers(write, monkeypatch):
    toolbox = Toolbox(tool(name="own"))
    toolbox.load(path := write("t.json", [tool(name="a"), tool(name="b")]))
    toolbox.handler("a")(lambda args: "ran")
    write("t.json", [tool(name="a"), tool(name="c")])
    monkeypatch.chdir(path.parent)
    toolbox.load("./t.json")
    assert names(toolbox) == ["own", "a", "c"]
    assert toolbox.respond([{"name": "a"}])[0].function_response.response == {"output": "ran"}


def test_a_reload_that_brings_in_a_keyword_leaves_the_old_tools_serving(write):
    toolbox = Toolbox()
    toolbox.load(path := write("t.yaml", FORMATS["yaml"].replace("@", "a")))
    before = toolbox.tools
    write("t.yaml", FORMATS["yaml"].replace("@", "in"))
    with pytest.raises(SchemaNameError, match=r"t\.yaml:4:7"):
        toolbox.load(path)
    assert toolbox.tools == before


def test_a_folder_is_one_set(write, tmp_path):
    write("a.json", tool(name="a"))
    gone = write("sub/b.yaml", "name: b")
    for name in ("README.md", ".hidden/c.json", "node_modules/d.json"):
        write(name, "{")
    write("action.yml", "name: build\ndescription: Builds.\ninputs: {in: {type: string}}")
    write("people.json", [{"name": "Ann", "title": "CEO"}, {"name": "Bo Lee"}])
    for number, text in enumerate(["{}", "// none", "{a: Infinity, a: 1}", '{"name": "worker"}']):
        write(f"settings{number}.json5", text)
    write("mcp.json", {"mcpServers": {"memory": {"command": "npx"}}})
    write("package.json", {"name": "app", "version": "1", "tools": {"python": "3"}})
    toolbox = Toolbox()
    toolbox.load(tmp_path)
    toolbox.load(gone)
    assert names(toolbox) == ["a", "b"]

    gone.unlink()
    for content in ("{", "", "[]", json.dumps(tool(name="a"))):
        bad = write("z.json", content)
        with pytest.raises(SchemaError, match=r"z\.json"):
            toolbox.load(tmp_path)
        assert names(toolbox) == ["a", "b"]
    bad.unlink()
    toolbox.load(tmp_path)
    assert names(toolbox) == ["a"]


@pytest.mark.parametrize(
    "content",
    [
        [{"nmae": "b", "parameters": obj("in")}],
        {"b": {"parameters": obj("in")}},
        {"functions": [{"name": "b", "parameters": obj("in")}]},
    ],
)
def test_a_mistyped_tool_file_in_a_folder_is_not_passed_over(write, tmp_path, content):
    write("a.json", tool(name="a"))
    write("b.json", content)
    with pytest.raises(SchemaError, match=r"b\.json"):
        loaded(tmp_path)


def test_a_named_file_needs_no_schema_to_hold_a_tool(write):
    with pytest.raises(SchemaNameError, match="invalid-tool-name"):
        loaded(write("t.json", [{"name": "say hello", "title": "Hello"}]))


def test_a_folder_without_tools(tmp_path):
    with pytest.raises(ToolFileError, match="holds no tools"):
        loaded(tmp_path)


def test_a_mounted_config_is_reloaded_through_its_link(write, tmp_path):
    toolbox, link = Toolbox(), tmp_path / "current"
    for version in ("a", "b"):
        link.unlink(missing_ok=True)
        link.symlink_to(write(f"{version}/t.json", tool(name=version)).parent)
        toolbox.load(link / "t.json")
    assert names(toolbox) == ["b"]


def test_another_thread_sees_the_old_set_or_the_new(write):
    sets = [[f"{prefix}{n}" for n in range(20)] for prefix in "ab"]
    toolbox, seen, done = Toolbox(), [], threading.Event()

    def reload(number):
        toolbox.load(write("t.json", [tool(name=name) for name in sets[number % 2]]))

    def read():
        while not seen or not done.is_set():
            seen.append(names(toolbox))

    reload(0)
    (reader := threading.Thread(target=read)).start()
    for number in range(30):
        reload(number)
    done.set()
    reader.join()
    assert all(each in sets for each in seen)


def sent_property(path):
    (declaration,) = loaded(path)
    typed = declaration.parameters and declaration.parameters.model_dump(exclude_none=True)
    return (typed or declaration.parameters_json_schema)["properties"]["a"]


WITH_PROPERTY = {
    "yaml": "name: t\n%s:\n  type: object\n  properties:\n    a: %s",
    "json": '{"name": "t", "%s": {"type": "object", "properties": {"a": %s}}}',
    "toml": 'name = "t" # 1,\n[%s]\ntype = "object"\nproperties.a = %s',
}
WITH_PROPERTY |= dict.fromkeys(("json5", "jsonl"), WITH_PROPERTY["json"])


@pytest.mark.parametrize("field", ["parameters", "parameters_json_schema"])
@pytest.mark.parametrize(
    ("extension", "members"),
    [
        ("yaml", "01234, 3.10, 0x1F, 0o17, 1e3, 1_000, +1, .5, -0, True, false, 7"),
        ("json", "3.10, 1e3, 1E+2, -0, true, 7"),
        ("jsonl", "3.10, 7"),
        ("json5", "3.10, 0x1F, +1, .5, 5., 7"),
        ("toml", "3.10, 0x1F, 0o17, 0b1, 1e3, 1_000, +1, true, 7"),
    ],
)
def test_a_number_where_text_belongs_goes_as_typed(write, field, extension, members):
    schema = '{type = "string", enum = [%s]}' if extension == "toml" else None
    schema = (schema or '{"type": "string", "enum": [%s]}') % members
    file = write(f"t.{extension}", WITH_PROPERTY[extension] % (field, schema))
    assert sent_property(file)["enum"] == members.split(", ")


@pytest.mark.parametrize("field", ["parameters", "parameters_json_schema"])
@pytest.mark.parametrize(
    ("schema", "keyword", "value"),
    [
        ("{type: string, const: 007}", "const", "007"),
        ("{type: string, const: 7}", "const", "7"),
        ("{default: 3.10, type: STRING}", "default", "3.10"),
        ("{type: [string, 'null'], enum: [01, null]}", "enum", ["01", None]),
        ("{anyOf: [{type: string}, {type: 'null'}], default: 01}", "default", "01"),
        ("{type: array, items: {type: string}, default: [01, a]}", "default", ["01", "a"]),
        (
            "{type: object, properties: {z: {type: string}}, default: {z: 01}}",
            "default",
            {"z": "01"},
        ),
        ("{<<: {default: 01}, type: string}", "default", "01"),
        ("{x-a: &n 01, type: string, enum: [*n]}", "enum", ["01"]),
        ("{x-a: {type: string, enum: &n [01]}, type: integer, enum: *n}", "enum", [1]),
        ("{<<: {type: string, default: 01}, type: integer}", "default", 1),
        ("{type: [string, number], enum: [3.10]}", "enum", [3.1]),
        ("{type: string, default: 5}", "default", 5),
    ],
)
def test_only_the_values_of_a_string_become_text(write, field, schema, keyword, value):
    file = write("t.yaml", WITH_PROPERTY["yaml"] % (field, schema))
    assert sent_property(file)[keyword] == value


DEFINITIONS = """
  $defs:
    zip: {type: string}
    count: {type: integer}
    either: {anyOf: [{type: integer}]}
    zips: {type: array, items: {$ref: '#/$defs/zip'}}
"""


@pytest.mark.parametrize(
    ("schema", "ending"),
    [
        ("{$ref: '#/$defs/zip', enum: [01234, 3.10]}", '"enum": ["01234", "3.10"]}'),
        ("{allOf: [{$ref: '#/$defs/zip'}], default: 01}", '"default": "01"}'),
        ("{allOf: [{$ref: '#/$defs/zip'}, {enum: [01]}]}", '{"enum": ["01"]}]}'),
        ("{anyOf: [{$ref: '#/$defs/zip'}, {type: 'null'}], default: 01}", '"default": "01"}'),
        ("{$ref: '#/$defs/zips', default: [01]}", '"default": ["01"]}'),
        ("{type: string, oneOf: [{const: 01}, {const: 3.10}]}", '"01"}, {"const": "3.10"}]}'),
        ("{type: string, not: {enum: [01]}}", '{"enum": ["01"]}}'),
        ("{properties: {p: {type: string}}, if: {properties: {p: {const: 01}}}}", '"01"}}}}'),
        ("{anyOf: [{$ref: '#/$defs/zips'}, {type: array, items: {enum: [1]}}]}", "[1]}}]}"),
        ("{anyOf: [{$ref: '#/$defs/zips'}, {type: array, items: {}}], enum: [[1]]}", "[[1]]}"),
        ("{anyOf: [{type: string}, {$ref: '#/$defs/either/anyOf/0'}], enum: [1]}", "[1]}"),
        ("{$ref: '#/$defs/count', default: 01}", '"default": 1}'),
        ("{oneOf: [{type: string}, {const: 01}]}", '{"const": 1}]}'),
        ("{anyOf: [{$ref: '#/$defs/zip'}, {$ref: '#/$defs/count'}], enum: [01]}", '"enum": [1]}'),
        ("{type: array, items: {anyOf: [{const: 01}]}}", '{"const": 1}]}}'),
    ],
)
def test_a_string_is_known_through_references_and_branches(write, schema, ending):
    text = WITH_PROPERTY["yaml"] % ("parameters_json_schema", schema) + DEFINITIONS
    assert json.dumps(sent_property(write("t.yaml", text))).endswith(ending)


def test_an_enum_beside_a_reference_is_all_text_in_the_typed_field_too(write):
    schema = "{$ref: '#/$defs/zip', enum: [3.10, 3.11]}"
    file = write("t.yaml", WITH_PROPERTY["yaml"] % ("parameters", schema) + DEFINITIONS)
    assert sent_property(file)["enum"] == ["3.10", "3.11"]


def test_a_reference_that_leads_back_to_itself_is_followed_once(write):
    schema = "{anyOf: [{$ref: '#/properties/a'}, {type: string}], default: 01}"
    file = write("t.yaml", WITH_PROPERTY["yaml"] % ("parameters_json_schema", schema))
    assert sent_property(file)["default"] == "01"


def test_an_enum_that_loses_no_spelling_is_sent_as_the_same_tool_in_code_is(write):
    declaration = {"name": "t", "parameters": obj({"a": {"type": "string", "enum": [1, 2.5]}})}
    assert (
        loaded(write("t.yaml", declaration)) == Toolbox(declaration).tools[0].function_declarations
    )
