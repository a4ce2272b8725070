"""A Griffe extension that shows the keywords which `with_keywords` adds to a function when it is imported."""

import inspect

import griffe


class RuntimeKeywords(griffe.Extension):
    def on_function_instance(self, *, func: griffe.Function, **_: object) -> None:
        if not any(decorator.callable_path.endswith(".with_keywords") for decorator in func.decorators):
            return
        function = griffe.dynamic_import(func.path)
        *own, settings = func.parameters
        added = [
            griffe.Parameter(
                each.name,
                annotation=inspect.formatannotation(each.annotation).replace("pathlib.", ""),
                kind=griffe.ParameterKind.keyword_only,
                default=repr(each.default),
            )
            for each in inspect.signature(function).parameters.values()
            if each.name not in func.parameters
        ]
        func.parameters = griffe.Parameters(*own, *added, settings)
        func.overloads = None
        func.docstring.value = function.__doc__
