"""Running a model file: OpenVINO where it is installed, ONNX Runtime elsewhere and on GPUs."""

import importlib.util
import io
import os
import sys
import threading
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import cache
from queue import LifoQueue
from types import ModuleType
from typing import Any

import numpy as np

from keelsight.core.errors import InputError, UsageError
from keelsight.core.parallel import core_count
from keelsight.runtime.compiled_cache import cache_path, read_entry, write_entry
from keelsight.runtime.model_file import ModelFile

# Bytes (1, height, width, channels) to boxes (N, 4) and scores (N, classes). Threads may share one.
# A model that reads a sonar's points takes them too, as floats (1, height, width, 3).
Engine = Callable[..., tuple[np.ndarray, np.ndarray]]
INPUT_NAMES = ("image", "points")

# Both libraries report to their makers unless these are set before they are imported.
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# OpenVINO's bindings set themselves up on first use, and deadlock if two threads do that at once.
_preparing = threading.Lock()

_CUDA = "CUDAExecutionProvider"
_CPU_IDENTITY = ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")
_MOST_FIXED_SHAPES = 4
_CALLS_THAT_REPAY_COMPILING = 1000
_LARGEST_COPIED = 30_000_000  # bytes of model file; a larger model's time goes on running it


class ModelError(InputError):
    """The model is at fault, not the picture, so trying the next picture is of no use."""


class FileEngine(ABC):
    """A call uses every core; with ``one_core``, each core serves a call of its own.

    The first answers soonest and the second does most in a second. Each compiles when first used.
    """

    def __init__(self, file: ModelFile, one_core: bool = False) -> None:
        self._file = file
        self._one_core = one_core

    def __call__(self, *inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        try:
            return self._run(*inputs)
        except (ImportError, MemoryError):
            raise
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            cause = " ".join(str(error).strip().splitlines()[-1:])[:200]
            raise ModelError(f"{self._file.path}: this model cannot be run ({cause})") from None

    @abstractmethod
    def _run(self, *inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...


class OpenVinoEngine(FileEngine):
    """A model compiled for one shape runs a tenth faster, but compiling costs a hundred calls.

    So the first shape, which is a camera's only one, gets its own model, as does any that proves
    common. The rest share a model that takes every shape.
    """

    def __init__(self, file: ModelFile, one_core: bool = False) -> None:
        super().__init__(file, one_core)
        self._models: dict[tuple[int, ...] | None, Engine] = {}
        self._calls: Counter[tuple[int, ...]] = Counter()
        self._at_once = core_count() if one_core else 1

    def _run(self, *inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        image = inputs[0]
        if self._shape_for(image) not in self._models:
            with _preparing:
                shape = self._shape_for(image)
                if shape not in self._models:
                    model: Engine = _Requests(self._compile(shape), self._at_once)
                    outputs = model(*inputs)
                    self._models[shape] = model
                    return outputs
        model = self._models.get(image.shape) or self._models[None]
        self._calls[image.shape] += 1
        return model(*inputs)

    def _shape_for(self, image: np.ndarray) -> tuple[int, ...] | None:
        common = self._calls[image.shape] >= _CALLS_THAT_REPAY_COMPILING
        has_room = len(self._models) - (None in self._models) < _MOST_FIXED_SHAPES
        fixed = not self._models or image.shape in self._models or (common and has_room)
        return image.shape if fixed else None

    def _compile(self, shape: tuple[int, ...] | None) -> Callable[[], Any]:
        """What gives a compiled model to each call that runs at once.

        A model with one thread runs in its caller's, which saves two wake-ups a call, so each core
        gets a copy. The cores share a large model instead.
        """
        openvino, content = _import_openvino(), self._file.content
        core, small = openvino.Core(), len(content) <= _LARGEST_COPIED
        settings = {
            "INFERENCE_PRECISION_HINT": "f32",  # or it picks bf16, which moves the boxes
            "NUM_STREAMS": str(1 if small else self._at_once),
            "INFERENCE_NUM_THREADS": 1 if small and self._one_core else core_count(),
            "ENABLE_CPU_PINNING": False,
        }
        if not small:
            shared = core.compile_model(self._read(shape), "CPU", settings)
            return lambda: shared
        cpu = [str(core.get_property("CPU", name)) for name in _CPU_IDENTITY]
        path = cache_path(content, openvino.__version__, str(shape), *cpu)
        stored, fresh = path and read_entry(path), []
        if not stored:
            fresh.append(core.compile_model(self._read(shape), "CPU", settings))
            stored = fresh[0].export_model().getvalue()
            if path:
                write_entry(path, stored)
        return lambda: fresh.pop() if fresh else core.import_model(stored, "CPU", settings)

    def _read(self, shape: tuple[int, ...] | None) -> Any:
        # Core.read_model would load the reader of every other format too, and let each try.
        manager = _import_openvino().frontend.FrontEndManager()
        reader = manager.load_by_framework("onnx")
        model = reader.convert(reader.load(io.BytesIO(self._file.content)))
        if shape:
            model.reshape(dict(enumerate([list(shape), [*shape[:3], 3]][: len(model.inputs)])))
        return model


class _Requests:
    """Up to ``most`` OpenVINO requests, each made when a call first finds the others busy."""

    def __init__(self, new_model: Callable[[], Any], most: int) -> None:
        self._new_model = new_model
        self._idle: LifoQueue[Any] = LifoQueue()
        for _ in range(most):
            self._idle.put(None)

    def __call__(self, *inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        request = self._idle.get()
        try:
            request = request or self._new_model().create_infer_request()
            outputs = request.infer(inputs, share_inputs=True)
        finally:
            self._idle.put(request)
        return outputs["boxes"], outputs["scores"]


class OnnxRuntimeEngine(FileEngine):
    _session: Any = None

    def _run(self, *inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self._session is None:
            with _preparing:
                self._session = self._session or self._open()
        feed = dict(zip(INPUT_NAMES, inputs, strict=False))
        boxes, scores = self._session.run(["boxes", "scores"], feed)
        return boxes, scores

    def _open(self, provider: Any = "CPUExecutionProvider") -> Any:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1 if self._one_core else core_count()
        options.log_severity_level = 4
        options.add_session_config_entry("session.load_model_format", "ONNX")
        content = self._file.content
        return onnxruntime.InferenceSession(content, options, [provider], enable_fallback=False)


class CudaEngine(OnnxRuntimeEngine):
    """Left to itself, ONNX Runtime goes on with the CPU when CUDA fails to start or to run."""

    def _open(self, provider: Any = _CUDA) -> Any:
        import onnxruntime

        with redirect_stdout(sys.stderr):
            onnxruntime.preload_dlls()  # finds CUDA and cuDNN where pip put them
        # TF32 would move the boxes, and the default search times every kernel at each new shape.
        session = super()._open((provider, {"use_tf32": 0, "cudnn_conv_algo_search": "HEURISTIC"}))
        if provider not in session.get_providers():
            raise RuntimeError("CUDA did not start; check the GPU's driver, CUDA and cuDNN")
        session.disable_fallback()  # older releases ignore the argument
        return session


# Those for the CPU, fastest first. The GPU is used only when it is asked for.
ENGINES: dict[str, type[FileEngine]] = {
    "openvino": OpenVinoEngine,
    "onnxruntime": OnnxRuntimeEngine,
}


def installed_engines() -> list[str]:
    return [name for name in ENGINES if importlib.util.find_spec(name)]


def choose_engine(name: str | None = None) -> type[FileEngine]:
    """The engine of that name, or the fastest one installed."""
    if name == "cuda":
        import onnxruntime

        if _CUDA not in onnxruntime.get_available_providers():
            raise UsageError("cuda: this ONNX Runtime has no CUDA; replace it with onnxruntime-gpu")
        return CudaEngine
    installed = installed_engines()
    if name is not None and name not in installed:
        raise UsageError(f"{name}: no such engine here; choose from {', '.join(installed)}, cuda")
    return ENGINES[name or installed[0]]


@cache
def _import_openvino() -> ModuleType:
    """OpenVINO without its model converter, which is slow to import and holds the telemetry."""
    converter = "openvino.tools.ovc"
    if "openvino" in sys.modules:
        return importlib.import_module("openvino")
    sys.modules[converter] = None  # type: ignore[assignment]
    try:
        openvino = importlib.import_module("openvino")
    finally:
        del sys.modules[converter]

    def converter_on_demand(name: str) -> Any:
        """The program around us may still want it."""
        if name != "convert_model":
            raise AttributeError(f"module 'openvino' has no attribute {name!r}")
        return importlib.import_module(converter).convert_model

    vars(openvino)["__getattr__"] = converter_on_demand
    return openvino
