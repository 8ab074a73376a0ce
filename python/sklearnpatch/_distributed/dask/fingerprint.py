"""Hashes what a partition's tasks do. Ignores their keys, which vary from process to process."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from dask._task_spec import Alias, DataNode, GraphNode, Task, TaskRef
from dask.base import tokenize
from dask.core import get_dependencies

from .cache import digest

_Resolver = Callable[[Any], str]


class Fingerprinter:
    """Equal fingerprints mean equal functions and arguments. A false mismatch only costs a read."""

    def __init__(self) -> None:
        # Partitions share their readers, which are slow to tokenize, so tokens are kept by id. The
        # object is kept too, so that its id is not reused.
        self._tokens: dict[int, tuple[Any, str]] = {}

    def of_graph(self, graph: Mapping[Any, Any], key: Any, inputs: Mapping[Any, str]) -> str:
        @functools.cache
        def resolve(key: Any) -> str:
            if key in inputs:
                return inputs[key]
            if isinstance(graph[key], GraphNode):
                return self._of_node(graph[key], resolve)
            return digest(
                self._token(graph[key]), sorted(map(resolve, get_dependencies(graph, key)))
            )

        return resolve(key)

    def _of_node(self, node: Any, resolve: _Resolver) -> str:
        if isinstance(node, Alias | TaskRef):
            return resolve(node.target if isinstance(node, Alias) else node.key)
        if isinstance(node, DataNode):
            return self._token(node.value)
        if not isinstance(node, Task):
            return self._token(node)
        if getattr(node.func, "__name__", "") == "_execute_subgraph":
            graph, key, input_keys, *inputs = node.args
            given = [self._of_node(part, resolve) for part in inputs]
            return self.of_graph(graph, key, dict(zip(input_keys, given, strict=True)))
        arguments = [self._of_node(part, resolve) for part in node.args]
        named = {name: self._of_node(part, resolve) for name, part in node.kwargs.items()}
        return digest(self._token(node.func), arguments, sorted(named.items()))

    def _token(self, value: Any) -> str:
        if id(value) not in self._tokens:
            self._tokens[id(value)] = value, tokenize(value)
        return self._tokens[id(value)][1]
