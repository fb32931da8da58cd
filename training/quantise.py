"""Run the first network's convolutions in 8-bit integers, which is where most of its time goes.

The scales are fixed, so a token's result cannot depend on its batch. Weights take 7 bits, so that processors whose
integer products saturate give the same answer as those whose products do not.
"""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

_RUNTIME = "com.microsoft"


def quantise(path: Path, ranges: Iterable[tuple[float, float]]) -> None:
    """`ranges` has the lowest and highest input of each convolution."""
    model = onnx.load(path)
    graph, nodes, ranges = model.graph, [], iter(ranges)
    weights = {tensor.name: tensor for tensor in graph.initializer}

    def constant(name: str, value: np.ndarray) -> str:
        graph.initializer.append(numpy_helper.from_array(value, name))
        return name

    narrowed: dict[str, str] = {}
    for node in graph.node:
        name, convolves = node.name, "convolutions" in node.name
        if node.op_type == "Pad":  # Narrowed here, the three shifted copies of the input are a quarter of the size.
            low, high = next(ranges)
            step = constant(f"{name}/step", np.array((high - low) / 255, np.float32))
            zero = constant(f"{name}/zero", np.array(round(-low * 255 / (high - low)), np.uint8))
            narrowed[node.input[0]] = f"{name}/input"
            nodes.append(helper.make_node("QuantizeLinear", [node.input[0], step, zero], [f"{name}/input"]))
            node.input[2] = zero
        if node.op_type in ("Pad", "Concat"):
            node.input[:] = [narrowed.get(source, source) for source in node.input]
        if convolves and node.op_type == "MatMul":
            weight = numpy_helper.to_array(weights[node.input[1]])
            graph.initializer.remove(weights[node.input[1]])
            scale = np.abs(weight).max(axis=0) / 63
            rounded = constant(f"{name}/weight", np.round(weight / scale).astype(np.int8))
            product = [node.input[0], rounded, step, constant(f"{name}/scale", scale), zero, ""]
        elif convolves and node.op_type == "Add":
            nodes.append(
                helper.make_node("MatMulIntegerToFloat", [*product, node.input[0]], node.output, domain=_RUNTIME)
            )
        else:
            nodes.append(node)
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer))
    model.opset_import.append(helper.make_opsetid(_RUNTIME, 1))
    onnx.save(model, path)
