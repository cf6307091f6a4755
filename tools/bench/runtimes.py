"""A workload's prediction in ONNX Runtime and OpenVINO: PyTorch's export, optimised as by default, in float."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch_workloads import Workload, predict


class Prediction(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return predict(Workload(self.network, x, x))


def exported(workload: Workload) -> bytes:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    program = torch.onnx.export(
        Prediction(workload.network).eval(), (workload.inputs,), input_names=["x"], verbose=False
    )
    return program.model_proto.SerializeToString()


def checked(call: Callable[[], Any], workload: Workload) -> Callable[[], object]:
    outputs = call()
    for i, expected in enumerate(predict(workload)):
        torch.testing.assert_close(
            torch.tensor(outputs[i]), expected, rtol=1e-3, atol=1e-3 * expected.abs().max().item()
        )
    return call


def onnx_runtime(workload: Workload, threads: int) -> Callable[[], object]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(exported(workload), options, ["CPUExecutionProvider"])
    return checked(partial(session.run, None, {"x": workload.inputs.numpy()}), workload)


def openvino(workload: Workload, threads: int) -> Callable[[], object]:
    from openvino import Core

    core = Core()
    # Where the core has bf16, that is the default.
    options = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    request = core.compile_model(core.read_model(exported(workload)), "CPU", options).create_infer_request()
    return checked(partial(request.infer, [workload.inputs.numpy()], share_inputs=True, share_outputs=True), workload)
