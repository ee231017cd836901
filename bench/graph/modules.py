"""Which torch module, and which function of it, each node came from.

A named node is called `<module>/<operator>_<number>`. Since a module's path may hold any
character, the node's doc string carries it exactly, with the function after it.
"""

import ast
import json
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache

import onnx

from bench.graph.onnx_file import graphs, nodes

_MARK = "module: "
_FUNCTION_MARK = "\nfunction: "
_UNSAFE = re.compile(r"[^A-Za-z0-9_.]")
_MODULES_KEY = "edgebench.modules"
_DYNAMO_SCOPES = "pkg.torch.onnx.name_scopes"


def set_module(node: onnx.NodeProto, module: str, function: str = "") -> None:
    node.doc_string = _MARK + module + (function and _FUNCTION_MARK + function)


def module_of(node: onnx.NodeProto) -> str:
    """The module that `set_module` or `name_nodes` gave a node."""
    return node.doc_string.removeprefix(_MARK).partition(_FUNCTION_MARK)[0]


def function_of(node: onnx.NodeProto) -> str:
    """The calls from its module's `forward` to a node, as `outer.inner`; "" if there are none."""
    return node.doc_string.partition(_FUNCTION_MARK)[2]


def record_modules(model: onnx.ModelProto, paths: Iterable[str]) -> None:
    """List every module in the file, also those that leave no node, such as a folded norm."""
    model.metadata_props.add(key=_MODULES_KEY, value=json.dumps(list(paths)))


def all_modules(model: onnx.ModelProto) -> set[str]:
    recorded = [json.loads(item.value) for item in model.metadata_props if item.key == _MODULES_KEY]
    paths = set(find_modules(model)).union(*recorded)
    return {ancestor for path in paths for ancestor in lineage(path)}


def describe(module: str) -> str:
    return f"module '{module}'" if module else "the top-level module"


def node_modules(model: onnx.ModelProto) -> dict[str, str]:
    """Node name to module path; "" is the root module."""
    every = nodes(model.graph)
    return {node.name: module for node, module in zip(every, find_modules(model), strict=True)}


def find_modules(model: onnx.ModelProto) -> list[str]:
    """Each node's module, from our mark or else from what its exporter left."""
    weights = {tensor.name: tensor for graph in graphs(model.graph) for tensor in graph.initializer}
    every = nodes(model.graph)
    owners = {prefix for name in weights for prefix in lineage(name)}
    scopes = {prefix for node in every for prefix in lineage(_scope_path(node.name))}
    read: dict[str, list[onnx.TensorProto]] = defaultdict(list)
    for node in every:
        read[_scope_path(node.name)] += [weights[name] for name in node.input if name in weights]

    @cache
    def contents(path: str) -> set[int]:
        """The exporter renames a weight that it transposes or folds, anew for each use."""
        return {hash(weight.raw_data) for weight in read[path]}

    def find(node: onnx.NodeProto) -> str:
        if node.doc_string.startswith(_MARK):
            return module_of(node)
        owner = next((name for name in node.input if name in weights), "").rpartition(".")[0]
        for entry in node.metadata_props:
            if entry.key == _DYNAMO_SCOPES:
                # The modules from the outermost in, then the operation's own name.
                module, operation = ["", "", *ast.literal_eval(entry.value)][-2:]
                # A layer that a batch norm was folded into is left with the norm's scopes.
                folded = "batch_norm" in operation and node.op_type.startswith(("Conv", "Gemm"))
                return str(owner if folded and owner else module)
        if "/" not in node.name:
            return owner
        # TorchScript calls the second use of `relu` `relu_1`, which could also be a module's name.
        path = _scope_path(node.name)
        first_use = re.sub(r"_\d+$", "", path)
        again = first_use != path and first_use in scopes and path not in owners
        return first_use if again and contents(path) <= contents(first_use) else path

    return [find(node) for node in every]


def lineage(module: str) -> list[str]:
    """`a.b.c` as `a`, `a.b` and `a.b.c`."""
    parts = module.split(".")
    return [".".join(parts[: count + 1]) for count in range(len(parts))]


def _scope_path(name: str) -> str:
    """`/layer1/layer1.0/conv/Conv` as `layer1.0.conv`."""
    scopes = [scope for scope in name.split("/")[:-1] if scope]
    return ".".join(
        scope
        for scope, following in zip(scopes, [*scopes[1:], ""], strict=False)
        if not following.startswith(f"{scope}.")
    )


def name_nodes(model: onnx.ModelProto) -> None:
    """Give every node a unique name that is safe in any runtime's logs and JSON."""
    every = nodes(model.graph)
    for number, (node, module) in enumerate(zip(every, find_modules(model), strict=True)):
        own = f"{node.op_type}_{number}"
        parts = [module, own] if module else [own]
        node.name = "/".join(_UNSAFE.sub("_", part) for part in parts)
        set_module(node, module, function_of(node))
        node.ClearField("metadata_props")


def name_tensors(model: onnx.ModelProto) -> None:
    """Call each intermediate tensor after its node, since runtimes name fused kernels so."""
    kept = {value.name for graph in graphs(model.graph) for value in graph.output}
    names = {
        old: f"{node.name}_out{slot}"
        for node in model.graph.node
        for slot, old in enumerate(node.output)
        if old and old not in kept
    }
    # A weight that the exporter computed has no name of its own; it takes its first reader's.
    computed = {weight.name for weight in model.graph.initializer if _UNSAFE.search(weight.name)}
    for node in nodes(model.graph):
        for slot, name in enumerate(node.input):
            if name in computed and name not in kept:
                names.setdefault(name, f"{node.name}/in{slot}")
    for weight in model.graph.initializer:
        weight.name = names.get(weight.name, weight.name)
    for node in nodes(model.graph):
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
    model.graph.ClearField("value_info")
