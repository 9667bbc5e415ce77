"""Prints the public names of `onnxruntime`, and what each is, as JSON.

A function is its parameters: for each, its name or null if it is only positional, whether it may be
positional, and its default or null if it has none. "*" and "**" are the names of catch-alls.
"""

import ast
import contextlib
import importlib
import inspect
import json
import re

import onnxruntime

MODULES = [
    "onnxruntime",
    "onnxruntime.backend",
    "onnxruntime.capi._pybind_state",
    "onnxruntime.capi.onnxruntime_inference_collection",
    "onnxruntime.capi.onnxruntime_pybind11_state",
]
PROTOCOLS = {"__array__", "__dlpack__", "__dlpack_device__", "__getitem__", "__iter__", "__len__"}
CATCH_ALLS = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}


def is_enum(thing):
    return inspect.isclass(thing) and hasattr(thing, "__members__")


def default_text(value):
    return repr(value.value if is_enum(type(value)) else value)


def python_parameters(function, is_method):
    parameters = list(inspect.signature(function).parameters.values())[is_method:]
    return [
        [
            CATCH_ALLS.get(p.kind) or (None if p.kind == p.POSITIONAL_ONLY else p.name),
            p.kind != p.KEYWORD_ONLY,
            None if p.default is p.empty else default_text(p.default),
        ]
        for p in parameters
    ]


def pybind_parameters(text):
    """From what a docstring has between the parentheses."""
    text = re.sub(r"<[\w.]+: (-?\d+)>", r"\1", text)
    while (flat := re.sub(r"\[[^][]*\]|<[^<>]*>", "", text)) != text:
        text = flat
    rows = []
    for part in filter(None, text.split(", ")):
        name, default = re.fullmatch(r"(\w+): .*?(?: = (.*))?", part).groups()
        if name != "self":
            default = default and repr(ast.literal_eval(default))
            rows.append([None if re.fullmatch(r"arg\d+", name) else name, True, default])
    return rows


def overloads(function, is_method=False):
    with contextlib.suppress(ValueError):
        return [python_parameters(function, is_method)]
    heads = re.findall(rf"^(?:\d+\. )?{function.__name__}\((.*)\) -> ", function.__doc__, re.M)
    return [pybind_parameters(head) for head in heads if not head.startswith("*args")]


def describe_member(owner, name):
    stored, member = inspect.getattr_static(owner, name), getattr(owner, name)
    if isinstance(stored, property):
        return {"kind": "attribute", "writable": stored.fset is not None}
    if not inspect.isroutine(member):
        return {"kind": "attribute", "writable": not is_frozen(owner)}
    is_static = isinstance(stored, staticmethod | classmethod)
    return {"kind": "static" if is_static else "method", "calls": overloads(member, not is_static)}


def is_frozen(owner):
    options = getattr(owner, "__dataclass_params__", None)
    return issubclass(owner, tuple) or bool(options and options.frozen)


def instance_attributes(owner):
    """Those that a class written in Python declares, or assigns in its constructor."""
    names = set(getattr(owner, "__annotations__", ()))
    with contextlib.suppress(TypeError, OSError):
        for targets in re.findall(r"^ +(self\..*?)[:=]", inspect.getsource(owner.__init__), re.M):
            names.update(re.findall(r"self\.(\w+)", targets))
    writable = not is_frozen(owner)
    return {n: {"kind": "attribute", "writable": writable} for n in names if n[0] != "_"}


def describe_class(owner):
    names = [name for name in dir(owner) if name[0] != "_" or name in PROTOCOLS]
    members = instance_attributes(owner) | {name: describe_member(owner, name) for name in names}
    if inspect.isroutine(owner.__init__) and not inspect.ismethoddescriptor(owner.__init__):
        members["__init__"] = describe_member(owner, "__init__")
    return members


def describe(name, thing):
    if is_enum(thing):
        members = thing.__members__.items()
        return {name: {"kind": "enum"}} | {
            f"{name}.{key}": {"kind": "value", "value": value.value} for key, value in members
        }
    if inspect.isclass(thing) and issubclass(thing, Exception):
        return {name: {"kind": "exception", "value": thing.__name__}}
    if inspect.isclass(thing):
        members = describe_class(thing).items()
        return {name: {"kind": "class"}} | {f"{name}.{key}": about for key, about in members}
    if inspect.isroutine(thing):
        return {name: {"kind": "function", "calls": overloads(thing)}}
    return {name: {"kind": "module" if inspect.ismodule(thing) else "value"}}


def is_borrowed(thing):
    """What a module only imports from another package for its own use."""
    if inspect.ismodule(thing):
        return not thing.__name__.startswith("onnxruntime")
    home = getattr(thing, "__module__", None) or type(thing).__module__
    return home.partition(".")[0] not in ("onnxruntime", "linnet", "builtins")


def surface():
    found = {}
    for module in list(map(importlib.import_module, MODULES)):
        for name, thing in vars(module).items():
            if name[0] != "_" and not is_borrowed(thing):
                found |= describe(f"{module.__name__}:{name}", thing)
    return found


if __name__ == "__main__":
    print(json.dumps({"build": onnxruntime.get_build_info(), "names": surface()}))
