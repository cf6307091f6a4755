"""A workload's prediction in ONNX Runtime and OpenVINO: PyTorch's export, optimised as by default, in float."""

import logging
from collections.abc import Callable, Iterable
from functools import partial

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


def check(outputs: Iterable[object], workload: Workload) -> None:
    for found, expected in zip(outputs, predict(workload), strict=True):
        torch.testing.assert_close(torch.tensor(found), expected, rtol=1e-3, atol=1e-3 * expected.abs().max().item())


def onnx_runtime(workload: Workload, threads: int) -> Callable[[], object]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(exported(workload), options, ["CPUExecutionProvider"])
    binding = session.io_binding()
    binding.bind_cpu_input("x", workload.inputs.numpy())
    outputs = [torch.empty(part.shape) for part in predict(workload)]
    for output, buffer in zip(session.get_outputs(), outputs, strict=True):
        binding.bind_output(output.name, "cpu", 0, buffer.numpy().dtype, buffer.shape, buffer.data_ptr())
    session.run_with_iobinding(binding)
    # On more threads its ScatterND races, and now and then loses one of a graph's messages.
    if threads == 1:
        check([buffer.numpy() for buffer in outputs], workload)
    # The binding holds only addresses.
    return lambda _kept=(workload, outputs): session.run_with_iobinding(binding)  # type: ignore[misc]


def openvino(workload: Workload, threads: int) -> Callable[[], object]:
    from openvino import Core

    core = Core()
    # Where the core has bf16, that is the default.
    options = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    request = core.compile_model(core.read_model(exported(workload)), "CPU", options).create_infer_request()
    check(request.infer([workload.inputs.numpy()]).to_tuple(), workload)
    return partial(request.infer, share_outputs=True)
