"""Show in the API reference the signatures that skerry creates at run time.

Griffe generates `__init__` only for classes that `dataclasses.dataclass` decorates directly.
This extension adds that decorator wherever a `typing.dataclass_transform` decorator is used. It
also expands `**options` in `minimize`, `maximize` and `evolve` to the keywords of `RunConfig`.
"""

import griffe

OPTIONS_ENTRY = "    **options: The keywords of `RunConfig`."


class DataclassTransformExtension(griffe.Extension):
    def on_package(self, *, pkg: griffe.Module, **_: object) -> None:
        mark_dataclasses(pkg)
        if pkg.name == "skerry":
            for name in ("minimize", "maximize", "evolve"):
                expand_options(pkg[f"api.optimize.{name}"], pkg["api.config.RunConfig"])


def expand_options(function: griffe.Function, config: griffe.Class) -> None:
    *parameters, _options = function.parameters
    for field in config.attributes.values():
        if "property" not in field.labels:
            default = field.value.arguments[0]  # the field's value is `_keyword(default, ...)`
            kind = griffe.ParameterKind.keyword_only
            parameters.append(
                griffe.Parameter(
                    field.name, annotation=field.annotation, kind=kind, default=default
                )
            )
    function.parameters = griffe.Parameters(*parameters)
    keyword_entries = config.docstring.value.partition("\n\nArgs:\n")[2]
    function.docstring.value = function.docstring.value.replace(OPTIONS_ENTRY, keyword_entries)


def mark_dataclasses(module: griffe.Module) -> None:
    for member in module.members.values():
        if isinstance(member, griffe.Module):
            mark_dataclasses(member)
        elif isinstance(member, griffe.Class) and has_dataclass_transform(member):
            name = griffe.ExprName("dataclasses.dataclass")
            member.decorators.append(griffe.Decorator(name, lineno=None, endlineno=None))


def has_dataclass_transform(cls: griffe.Class) -> bool:
    functions = [
        cls.modules_collection[decorator.callable_path]
        for decorator in cls.decorators
        if decorator.callable_path.startswith("skerry.")
    ]
    return any(
        decorator.callable_path.endswith(".dataclass_transform")
        for function in functions
        for decorator in function.decorators
    )
