"""Schemas and values over so few names that they keep running into each other."""

from hypothesis import strategies as st

NAMES = st.sampled_from(["in", "in", "from", "a", "in_", "aB", "a_b", "$x"])
SCALARS = st.sampled_from([0, "s", None])
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.dictionaries(NAMES, inner, max_size=3) | st.lists(inner, max_size=2),
    max_leaves=5,
)
OBJECTS = st.dictionaries(NAMES, VALUES, max_size=3)
POLICIES = st.sampled_from(
    [
        {"auto_rename": True},
        {"auto_rename": True},
        {"auto_rename": True, "case": "snake"},
        {"auto_rename": True, "case": "camel"},
        {"auto_rename": True, "rename": {"in": "a", "a": "from"}},
        {"rename": {"in": "b", "from": "c", "$x": "d"}},
    ]
)

_NAME_LISTS = st.lists(NAMES, min_size=1, max_size=2, unique=True)
_ASSERTIONS = {
    "type": st.sampled_from(["object", "object", "string", "array"]),
    "required": _NAME_LISTS,
    "dependentRequired": st.dictionaries(NAMES, NAMES.map(lambda n: [n]), min_size=1, max_size=2),
    "const": OBJECTS,
    "enum": st.lists(VALUES, min_size=1, max_size=2),
    "uniqueItems": st.just(True),
    "propertyNames": st.sampled_from([{"maxLength": 3}, {"pattern": "^[a-z]"}, {"enum": ["in"]}]),
}
_IN_PLACE = ["allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas"]
_BELOW = [
    *("additionalProperties", "unevaluatedProperties", "patternProperties"),
    *("items", "prefixItems", "contains", "unevaluatedItems"),
]
_KEYWORDS = st.lists(
    st.sampled_from(
        [
            *_ASSERTIONS,
            *_IN_PLACE,
            *_BELOW,
            "required",
            "dependentRequired",
            "patternProperties",
            "$ref",
        ]
    ),
    max_size=3,
)


@st.composite
def _schemas(draw, depth, may_refer):
    """A definition refers to others only from inside a member, so validation always ends."""
    if draw(st.integers(0, 9)) == 9:
        return draw(st.booleans())
    schema = {}
    below = _schemas(depth - 1, True) if depth else st.sampled_from([{}, {"type": "string"}])
    if draw(st.integers(0, 2)) < 2:
        schema["properties"] = draw(st.dictionaries(NAMES, below, min_size=1, max_size=2))
    for keyword in draw(_KEYWORDS):
        inner = _schemas(depth - 1, may_refer) if depth and keyword in _IN_PLACE else below
        if keyword in _ASSERTIONS:
            schema[keyword] = draw(_ASSERTIONS[keyword])
        elif keyword == "$ref":
            schema |= {keyword: draw(_REFERENCES)} if may_refer else {}
        elif keyword in ("allOf", "anyOf", "oneOf", "prefixItems"):
            schema[keyword] = draw(st.lists(inner, min_size=1, max_size=2))
        elif keyword == "dependentSchemas":
            schema[keyword] = {draw(NAMES): draw(inner)}
        elif keyword == "patternProperties":
            schema[keyword] = {
                draw(st.sampled_from(["^in$", "^a", "_$"])): draw(st.just(False) | inner)
            }
        else:
            schema[keyword] = draw(inner)
    return schema


_REFERENCES = st.sampled_from(["#/$defs/A", "#/$defs/B", "#/$defs/B/properties/from"])


@st.composite
def schemas(draw):
    root = draw(_schemas(2, True))
    definitions = {
        "A": draw(_schemas(1, False)),
        "B": {"properties": {"from": draw(_schemas(1, False))}},
    }
    return (root if isinstance(root, dict) else {}) | {"$defs": definitions}


def value_near(random, schema, root, depth=4):
    """A value that follows `schema` more often than not, and so is valid about half the time."""
    if not isinstance(schema, dict) or depth == 0:
        return random.choice([0, "s", {}, {"in": 0}, {"from": "s"}])
    if "$ref" in schema and random.random() < 0.7:
        target = root
        for token in schema["$ref"].split("/")[1:]:
            target = target[token]
        return value_near(random, target, root, depth - 1)
    if (
        listed := schema.get("enum", [schema["const"]] if "const" in schema else [])
    ) and random.random() < 0.7:
        return random.choice(listed)
    branches = [b for k in ("allOf", "anyOf", "oneOf") for b in schema.get(k, [])]
    branches += [schema[k] for k in ("not", "if", "then", "else") if k in schema]
    if branches and random.random() < 0.5:
        return value_near(random, random.choice(branches), root, depth - 1)
    items = [*schema.get("prefixItems", [])]
    items += [schema[k] for k in ("items", "contains", "unevaluatedItems") if k in schema]
    if items and random.random() < 0.6:
        values = [value_near(random, each, root, depth - 1) for each in items]
        return values + values[: random.randrange(2)]
    others = [schema[k] for k in ("additionalProperties", "unevaluatedProperties") if k in schema]
    others += [*schema.get("patternProperties", {}).values(), True]
    members = dict.fromkeys([*schema.get("required", []), random.choice(["in", "from", "a"])])
    members = {key: random.choice(others) for key in members} | schema.get("properties", {})
    return {
        key: value_near(random, member, root, depth - 1)
        for key, member in members.items()
        if random.random() < 0.75
    }
