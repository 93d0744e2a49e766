"""The public face as plain lines of text, so that a release's face can be stored and compared with today's.

`python -m tests.stored.public_face NAME` stores today's face as `public-face/NAME.json`. Run it again in the
environment of `.ci/frameworks`, where it stores that of ADK and Strands in `public-face/adk-and-strands/`.
"""

import dataclasses
import importlib
import inspect
import json
import sys
import typing
from importlib.util import find_spec
from pathlib import Path

import typer
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

import turnlog
from turnlog.api.app import create_app
from turnlog.api.settings import Settings
from turnlog.cli.app import app as cli

FOLDER = Path(__file__).with_name("public-face")
MODULES = [
    "turnlog",
    "turnlog.application",
    "turnlog.events",
    "turnlog.runner",
    "turnlog.testing",
    "turnlog.ui",
    "turnlog.integrations.langchain",
    "turnlog.integrations.langgraph",
    "turnlog.integrations.openai_agents",
    "turnlog.integrations.pydantic_ai",
]
APART_FOLDER, APART_MODULES = FOLDER / "adk-and-strands", ["turnlog.integrations.adk", "turnlog.integrations.strands"]
# Users get these from `connect` and its methods, and never construct them.
HANDLES = {"Store", "Conversation", "Turn", "AsyncStore", "AsyncConversation", "AsyncTurn"}
HANDLES |= {"Transcript", "AgentTurn", "Job", "AsyncJob", "Trial"}


class Face:
    """A later release must still offer all that this one `offers`, and may ask no more than it `requires`."""

    def __init__(self):
        self.offers = set()
        self.requires = {}

    def add_input(self, owner, name, *, required):
        self.offers.add(f"{owner} takes {name}")
        self.requires.setdefault(owner, [])
        if required:
            self.requires[owner].append(name)

    def breaks(self, file):
        """What a program that was written against the release in this file would now miss, or be asked for."""
        released = json.loads(file.read_text())
        found = [f"gone: {offer}" for offer in sorted(set(released["offers"]) - self.offers)]
        for owner, required in released["requires"].items():
            found += [
                f"{owner} needs {name}" for name in self.requires.get(owner, ()) if f" {name} " not in f" {required} "
            ]
        return found


def python_face(modules):
    face = Face()
    for module in map(importlib.import_module, modules):
        for name in module.__all__:
            describe_object(face, f"{module.__name__}.{name}", getattr(module, name))
    return face


def current_face():
    face = python_face(MODULES)
    describe_command(face, "$ turnlog", typer.main.get_command(cli))
    face.offers |= {f"setting TURNLOG_{name.upper()}" for name in Settings.model_fields}
    with TestClient(
        create_app(Settings(db="sqlite:///:memory:", no_reaper=True)), "http://localhost", client=("127.0.0.1", 1)
    ) as http:
        describe_routes(face, http.get("/openapi.json").json())
        for family in text_string_to_metric_families(http.get("/metrics").text):
            face.offers.add(f"metric {family.name} is a {family.type}")
            face.offers |= {f"metric {family.name} has {label}" for one in family.samples for label in one.labels}
    face.offers |= {f"error {code} is {error.status}" for code, error in turnlog.TurnlogError.by_code.items()}
    return face


def describe_object(face, path, found):
    face.offers.add(path)
    if inspect.isfunction(found):
        describe_function(face, path, found)
    elif inspect.isclass(found):
        if issubclass(found, Exception):
            face.offers |= {f"{path} is a {base.__name__}" for base in found.__mro__[1:]}
        if found.__name__ not in HANDLES and is_ours(found.__init__):
            describe_function(face, f"{path}.__init__", found.__init__)
        if dataclasses.is_dataclass(found):
            face.offers |= {f"{path}.{field.name}" for field in dataclasses.fields(found) if field.name[0] != "_"}
        for base in filter(is_ours, found.__mro__):
            for name in [name for name in vars(base) if not name.startswith("_")]:
                member = inspect.getattr_static(found, name)
                describe_object(face, f"{path}.{name}", member if inspect.isfunction(member) else None)


def describe_function(face, path, function):
    face.requires.setdefault(path, [])
    face.offers.add(f"{path} is {'async' if inspect.iscoroutinefunction(function) else 'sync'}")
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind is parameter.VAR_KEYWORD:
            for name in unpacked_options(function, parameter):
                face.add_input(path, name, required=False)
        elif parameter.kind is not parameter.VAR_POSITIONAL and not parameter.name.startswith("_"):
            face.add_input(path, parameter.name, required=parameter.default is parameter.empty)
            if parameter.kind is not parameter.KEYWORD_ONLY:
                face.offers.add(f"{path} takes {parameter.name} at place {place}")
            if isinstance(parameter.default, str | int | float | None):
                face.offers.add(f"{path} defaults {parameter.name} to {parameter.default!r}")


def unpacked_options(function, parameter):
    """The keys of `**options: Unpack[SomeTypedDict]`."""
    if not str(parameter.annotation).startswith("Unpack["):
        return []
    (options,) = typing.get_args(eval(parameter.annotation, inspect.unwrap(function).__globals__))
    return list(options.__annotations__)


def is_ours(found):
    return getattr(found, "__module__", "").startswith("turnlog")


def describe_command(face, path, command):
    face.offers.add(path)
    for place, parameter in enumerate(command.params):
        is_option = parameter.param_type_name == "option"
        for name in parameter.opts if is_option else [f"argument {place}"]:
            face.add_input(path, name, required=parameter.required)
        if parameter.envvar:
            face.offers.add(f"{path} reads {parameter.envvar}")
    for name, subcommand in getattr(command, "commands", {}).items():
        describe_command(face, f"{path} {name}", subcommand)


def describe_routes(face, document):
    def fields(schema, path):
        """Yield each field's path, with each type or value that it may have."""
        if "$ref" in schema:
            schema = document["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
        for choice in schema.get("anyOf", []):
            yield from fields(choice, path)
        for kind in schema.get("enum") or [schema.get("type", "any")] * ("anyOf" not in schema):
            yield f"{path}: {kind}"
        if "items" in schema:
            yield from fields(schema["items"], f"{path}[]")
        for name, inner in schema.get("properties", {}).items():
            yield from fields(inner, f"{path}.{name}")

    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            route = f"{method.upper()} {path}"
            face.offers.add(f"{route} is named {operation['operationId']}")
            for parameter in operation.get("parameters", []):
                face.add_input(route, parameter["name"], required=parameter.get("required", False))
                face.offers |= {f"{route} takes {one}" for one in fields(parameter["schema"], parameter["name"])}
            for content in operation.get("requestBody", {}).get("content", {}).values():
                face.offers |= {f"{route} takes {one}" for one in fields(content["schema"], "body")}
                body = content["schema"]
                body = document["components"]["schemas"].get(body.get("$ref", "").rpartition("/")[2], body)
                for name in body.get("properties", {}):
                    face.add_input(route, f"body.{name}", required=name in body.get("required", []))
            for content in operation["responses"].get("200", {}).get("content", {}).values():
                schema = content["schema"].get("x-data", content["schema"])
                face.offers |= {f"{route} gives {one}" for one in fields(schema, "body")}
    face.offers |= {f"a refusal gives {one}" for one in fields({"$ref": "Problem"}, "body")}


if __name__ == "__main__":
    today, folder = (python_face(APART_MODULES), APART_FOLDER) if find_spec("strands") else (current_face(), FOLDER)
    stored = {"offers": sorted(today.offers), "requires": {k: " ".join(v) for k, v in sorted(today.requires.items())}}
    (folder / f"{sys.argv[1]}.json").write_text(json.dumps(stored, indent=0) + "\n")
