"""Holds every call of a jaxnb function, in every test, to the shapes that it is annotated with.

jaxtyping does the matching. This differs from a general type checker in three ways. A NumPy array
may stand for a JAX array, as it may in JAX. A record, such as a Model, has its fields checked too,
and `Annotated[Model, "folds"]` is one with that leading axis. And the check comes after the call,
so that a function's own error for bad input is the one that a test sees.
"""

import ast
import dataclasses
import functools
import inspect
import sys
import types
import typing
from importlib.machinery import PathFinder, SourceFileLoader

import jax
import numpy as np
from jaxtyping import AbstractArray, AnnotationError, jaxtyped


class ShapeError(AssertionError):
    pass


class _Form(typing.NamedTuple):
    shape: tuple
    dtype: object


def check_on_import(package):
    assert package not in sys.modules, f"{package} was imported too early to be checked"

    class Finder:
        @staticmethod
        def find_spec(name, path=None, target=None):
            spec = PathFinder.find_spec(name, path) if name.split(".")[0] == package else None
            if spec is not None:
                spec.loader = _CheckingLoader(name, spec.origin)
            return spec

    sys.meta_path.insert(0, Finder)


class _CheckingLoader(SourceFileLoader):
    """Puts `checked` on every function, beneath its own decorators."""

    def get_code(self, name):
        module = ast.parse(self.get_source(name))
        for node in ast.walk(module):
            if isinstance(node, ast.FunctionDef):
                decorator = ast.Name("__checked__", ast.Load())
                node.decorator_list.append(ast.copy_location(decorator, node))
        return compile(module, self.path, "exec", dont_inherit=True)

    def exec_module(self, module):
        module.__checked__ = checked
        super().exec_module(module)


def checked(function):
    annotations = {
        name: annotation
        for name, annotation in function.__annotations__.items()
        if _states_shapes(annotation)
    }
    if not annotations:
        return function
    signature = inspect.signature(function)
    passed = set()

    @functools.wraps(function)
    def call(*arguments, **keywords):
        result = function(*arguments, **keywords)
        values = signature.bind(*arguments, **keywords).arguments | {"return": result}
        forms = tuple(_form_of(values.get(name)) for name in annotations)
        if forms in passed:
            return result
        with jaxtyped("context"):
            for name, annotation in annotations.items():
                where = f"{function.__module__}.{function.__qualname__}: {name}"
                is_starred = (
                    name != "return"
                    and signature.parameters[name].kind == inspect.Parameter.VAR_POSITIONAL
                )
                for value in values.get(name, ()) if is_starred else [values.get(name)]:
                    _check(value, annotation, where)
        passed.add(forms)
        return result

    return call


def _form_of(value):
    """All that a check can see of a value. Looking that up is far quicker than checking again."""
    kind = type(value)
    if kind in (int, float, bool, str, types.NoneType):
        return None
    if fields := _shaped_fields(kind):
        return kind, *[_form_of(getattr(value, name, None)) for name, _ in fields]
    if isinstance(value, tuple | list):
        return kind, *map(_form_of, value)
    is_array = isinstance(value, np.ndarray | jax.Array)
    return (value.shape, value.dtype) if is_array else None


def _is_array(annotation):
    return isinstance(annotation, type) and issubclass(annotation, AbstractArray)


def _is_record(annotation):
    is_class = isinstance(annotation, type)
    return is_class and (dataclasses.is_dataclass(annotation) or hasattr(annotation, "_fields"))


def _states_shapes(annotation):
    parts = typing.get_args(annotation)
    return _is_array(annotation) or _is_record(annotation) or any(map(_states_shapes, parts))


def _check(value, annotation, where, leading=""):
    if value is None or isinstance(value, str | int | float):
        return
    origin = typing.get_origin(annotation)
    parts = typing.get_args(annotation)
    if _is_array(annotation):
        _check_array(value, annotation, where, leading)
    elif _is_record(annotation) and isinstance(value, annotation):
        _check_fields(value, where, leading)
    elif origin is typing.Annotated:
        _check(value, parts[0], where, f"{leading} {parts[1]}")
    elif origin in (typing.Union, types.UnionType):
        for part in parts:
            if not _is_a_tuple_of_another_length(part, value):
                _check(value, part, where, leading)
    elif origin in (tuple, list) and isinstance(value, origin):
        is_uniform = origin is list or parts[-1] is ...
        for number, item in enumerate(value):
            if is_uniform:  # the items may differ in size
                with jaxtyped("context"):
                    _check(item, parts[0], f"{where}[{number}]", leading)
            else:
                _check(item, parts[number], f"{where}[{number}]", leading)


def _is_a_tuple_of_another_length(annotation, value):
    parts = typing.get_args(annotation)
    are_tuples = typing.get_origin(annotation) is tuple and isinstance(value, tuple)
    return are_tuples and ... not in parts and len(parts) != len(value)


@functools.cache
def _shaped_fields(kind):
    return [
        (name, annotation)
        for base in reversed(kind.__mro__)
        for name, annotation in inspect.get_annotations(base).items()
        if _states_shapes(annotation)
    ]


def _check_fields(record, where, leading):
    if fields := _shaped_fields(type(record)):
        with jaxtyped("context"):
            for name, annotation in fields:
                _check(getattr(record, name, None), annotation, f"{where}.{name}", leading)


def _check_array(value, annotation, where, leading):
    if not isinstance(value, jax.Array | np.ndarray):
        return
    expected = _for_any_array(annotation.dtype, f"{leading} {annotation.dim_str}".strip())
    try:
        # Asking a tracer for its shape and type, as often as jaxtyping does, is slow.
        matches = isinstance(_Form(value.shape, value.dtype), expected)
    except AnnotationError as error:
        raise ShapeError(f"{where}: {error}") from None
    if not matches:
        raise ShapeError(f"{where} is {value.dtype}{list(value.shape)}, not {expected.__name__}")


@functools.cache
def _for_any_array(dtype, dimensions):
    return dtype[typing.Any, dimensions]
