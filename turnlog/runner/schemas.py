"""Checking a tool's arguments against a JSON schema that the user or an MCP server wrote."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from graphlib import CycleError, TopologicalSorter
from inspect import Parameter
from itertools import islice
from typing import Any

from jsonschema import Draft3Validator, Draft202012Validator, SchemaError, ValidationError
from jsonschema.validators import validator_for
from pydantic_core import from_json
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import specification_with

from turnlog.domain import jsonio
from turnlog.domain.errors import ConfigurationError, InvalidRequest, quoted

Json = dict[str, Any]
# For each subschema, by id: the subschemas that apply to the same value as it does, with their keywords.
_Links = dict[int, list[tuple[str, Json]]]

_MOST_DEPTH = 64  # the validator recurses, with several frames for each level
_MOST_FAULTS = 10
_NO_FETCHING: Registry[Any] = Registry()  # jsonschema's default registry would download a remote $ref
_ALWAYS = ("$ref", "$dynamicRef", "allOf")
_SOMETIMES = ("anyOf", "oneOf", "if", "then", "else", "dependentSchemas", "dependencies")
_WORDED_WITHOUT_BOUND = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")


class SchemaArguments:
    """A schema, and the function that gets what it allows. `contexts` names the parameters that the runner fills."""

    def __init__(
        self, tool: str, schema: Any, function: object, parameters: Sequence[Parameter], contexts: Collection[str]
    ) -> None:
        self._tool = tool
        if not isinstance(schema, Mapping) or schema.get("type") != "object":
            raise self._refusal('must be a JSON object with "type": "object"')
        try:
            self.schema: Json = jsonio.loads(jsonio.dumps_checked(schema, _MOST_DEPTH))
        except InvalidRequest as error:
            raise self._refusal(f"is not usable JSON: {error.detail}") from None
        self._draft = validator_for({"$schema": str(schema.get("$schema"))}, default=Draft202012Validator)
        if self._draft is Draft3Validator:
            raise self._refusal("must be of draft 4 or later")
        links = self._follow_references()
        self._validator = self._draft(self.schema, registry=_NO_FETCHING)

        parts = list(_applying(self.schema, links, _ALWAYS + _SOMETIMES))
        self._declared = {name for part in parts for name in (*part.get("properties", ()), *part.get("required", ()))}
        named = {p.name: p for p in parameters if p.kind is not p.VAR_KEYWORD}
        self._takes_any = len(named) < len(parameters)
        # What the schema does not name is not the model's to set, even where it allows further properties.
        self._reserved = {*named, *(function.keywords if isinstance(function, partial) else ())} - self._declared

        if clash := self._declared.intersection(contexts):
            raise self._refusal(f"has the property {quoted(min(clash))}, which is the name of its ToolContext")
        if not self._takes_any and (unknown := self._declared - named.keys()):
            raise self._refusal(f"has the property {quoted(min(unknown))}, which its function does not take")
        if not self._takes_any and any(p.get("additionalProperties") or p.get("patternProperties") for p in parts):
            raise self._refusal("allows properties of any name, so its function must take **kwargs")
        required = {name for part in _applying(self.schema, links, _ALWAYS) for name in part.get("required", ())}
        if missing := {name for name, p in named.items() if p.default is p.empty} - required - {*contexts}:
            raise self._refusal(f"does not require {quoted(min(missing))}, for which its function has no default")

    def read(self, text: str) -> Json:
        """Check the text of a JSON object. Raises `InvalidRequest`, with words for the model."""
        try:
            arguments: Json = from_json(text)
        except ValueError as error:  # such as half of a surrogate pair
            raise InvalidRequest(f"The arguments are not valid JSON: {error}.") from None
        jsonio.dumps_checked(arguments, _MOST_DEPTH)
        try:
            faults = list(map(_fault, islice(self._validator.iter_errors(arguments), _MOST_FAULTS)))
        except OverflowError:
            raise InvalidRequest("A number is too large.") from None
        further = (name for name in arguments if name not in self._declared)
        refused = (name for name in further if name in self._reserved or not self._takes_any)
        if faults := faults or [f"there is no argument {quoted(name)}" for name in islice(refused, _MOST_FAULTS)]:
            raise InvalidRequest(f"{'; '.join(faults)}.")
        return arguments

    def _follow_references(self) -> _Links:
        """Check the schema and all that it refers to now, so that no call of the tool finds a fault in it."""
        self._check(self.schema)
        specification = specification_with(self._draft.META_SCHEMA["$schema"])
        left = [(self.schema, _NO_FETCHING.resolver_with_root(specification.create_resource(self.schema)))]
        links: _Links = {}
        while left:
            part, resolver = left.pop()
            if not isinstance(part, dict) or id(part) in links:
                continue
            links[id(part)] = list(_inline_parts(part))
            for child in specification.create_resource(part).subresources():
                if isinstance(child.contents, dict):
                    left.append((child.contents, resolver.in_subresource(child)))
            for keyword in part.keys() & {"$ref", "$dynamicRef"}:
                try:
                    target = resolver.lookup(str(part[keyword]))
                except (Unresolvable, ValueError, TypeError):
                    problem = f"refers to {quoted(part[keyword])}, which is not in it. Nothing is fetched"
                    raise self._refusal(problem) from None
                if id(target.contents) not in links:
                    self._check(target.contents)
                if isinstance(target.contents, dict):
                    links[id(part)].append((keyword, target.contents))
                    left.append((target.contents, target.resolver))
        try:
            TopologicalSorter({key: [id(part) for _, part in parts] for key, parts in links.items()}).prepare()
        except CycleError:
            raise self._refusal("has a $ref that leads back to itself, so a check would never end") from None
        return links

    def _check(self, schema: Any) -> None:
        try:
            self._draft.check_schema(schema)
        except SchemaError as error:
            raise self._refusal(f"is not valid at {error.json_path}: {error.message[:200]}") from None

    def _refusal(self, problem: str) -> ConfigurationError:
        return ConfigurationError(f"The schema of the tool {self._tool} {problem.removesuffix('.')}.")


def _inline_parts(schema: Json) -> Iterator[tuple[str, Json]]:
    for keyword in ("allOf", "not", *_SOMETIMES):
        value = schema.get(keyword)
        if keyword.startswith("dependen") and isinstance(value, dict):
            value = list(value.values())
        yield from ((keyword, part) for part in (value if isinstance(value, list) else [value]) if type(part) is dict)


def _applying(schema: Json, links: _Links, keywords: Collection[str]) -> Iterator[Json]:
    """The schema, and each one that it applies to the same value through these keywords."""
    left, seen = [schema], set()
    while left:
        if id(part := left.pop()) not in seen:
            seen.add(id(part))
            yield part
            left += [child for keyword, child in links.get(id(part), ()) if keyword in keywords]


def _fault(error: ValidationError) -> str:
    if error.context:  # no branch of an anyOf or oneOf fits
        return ", or ".join(dict.fromkeys(map(_fault, error.context[:_MOST_FAULTS])))
    message = error.message
    if message.startswith(shown := repr(error.instance)):  # a long value would push the rule out of the message
        message = "the value" + message.removeprefix(shown)
    if error.validator in _WORDED_WITHOUT_BOUND:
        message += f" ({error.validator} is {error.validator_value})"
    return ": ".join(filter(None, (".".join(map(str, error.absolute_path)), message)))
