"""The OpenAPI description, laid out for a page."""

import re
from typing import Any, NamedTuple

from markupsafe import Markup, escape

from fairwatch.web.pages.rendering import Facts

_Schema = dict[str, Any]


class Member(NamedTuple):
    """A parameter, a reply or a field."""

    name: str
    shape: Markup
    note: Markup


class Route(NamedTuple):
    path: str
    anchor: str
    note: Markup
    parameters: list[Member]
    replies: list[Member]


def api_facts(document: _Schema) -> Facts:
    routes = [_route(path, each["get"]) for path, each in document["paths"].items()]
    models = {
        name: (_prose(schema), [_member(*field) for field in schema.get("properties", {}).items()])
        for name, schema in document["components"]["schemas"].items()
    }
    return {"routes": routes, "models": models}


def _route(path: str, operation: _Schema) -> Route:
    parameters = [
        _member(each["name"], _unless_null(each["schema"]))
        for each in operation.get("parameters", ())
    ]
    replies = [
        Member(status, _contents(reply), Markup() if status == "200" else _prose(reply))
        for status, reply in operation["responses"].items()
        # The limits are the same for every route, and are told once.
        if status not in ("414", "429", "503")
    ]
    anchor = "-".join(re.findall("[a-z]+", path.removeprefix("/api/v1")))
    return Route(path, anchor, _prose(operation), parameters, replies)


def _unless_null(schema: _Schema) -> _Schema:
    """A parameter that may be null is merely optional."""
    return schema | {"anyOf": schema["anyOf"][:-1]} if "anyOf" in schema else schema


def _contents(reply: _Schema) -> Markup:
    kinds = reply.get("content", {}).items()
    shapes = (_shape(e["schema"]) if "$ref" in e.get("schema", {}) else kind for kind, e in kinds)
    return Markup(", ").join(shapes)


def _member(name: str, schema: _Schema) -> Member:
    default = "" if schema.get("default") is None else f" = {schema['default']}"
    return Member(name, _shape(schema) + default, _prose(schema))


def _shape(schema: _Schema) -> Markup:
    if "$ref" in schema:
        return Markup('<a href="#model-{0}">{0}</a>').format(schema["$ref"].rpartition("/")[2])
    if "anyOf" in schema:
        return Markup(" | ").join(map(_shape, schema["anyOf"]))
    if "enum" in schema or "const" in schema:
        return Markup(" | ").join(schema.get("enum") or [schema["const"]])
    if "items" in schema:
        return Markup("[{}]").format(_shape(schema["items"]))
    if isinstance(values := schema.get("additionalProperties"), dict):
        return Markup("{{key: {}}}").format(_shape(values))
    if "minimum" in schema and schema.get("maximum", 2**53) < 2**53:
        return escape(f"{schema['minimum']:.0f}…{schema['maximum']:.0f}")
    return escape("YYYY-MM-DD" if schema.get("format") == "date" else schema.get("type", "any"))


def _prose(described: _Schema) -> Markup:
    """Descriptions mark code with backticks, and use nothing else of Markdown."""
    options = [described, *described.get("anyOf", ())]
    text = next((each["description"] for each in options if "description" in each), "")
    pieces = enumerate(text.split("`"))
    return Markup().join(Markup("<code>{}</code>").format(e) if at % 2 else e for at, e in pieces)
