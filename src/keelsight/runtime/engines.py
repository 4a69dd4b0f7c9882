"""Running a model file: OpenVINO where it is installed, ONNX Runtime elsewhere."""

import importlib.util
import io
import os
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np

from keelsight.core.errors import InputError, UsageError
from keelsight.core.parallel import core_count
from keelsight.runtime.model_file import ModelFile

# Bytes (1, height, width, channels) to boxes (N, 4) and scores (N, classes). Threads may share one.
Engine = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

# Both libraries report to their makers unless these are set before they are imported.
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# OpenVINO's bindings set themselves up on first use, and deadlock if two threads do that at once.
_first_call = threading.Lock()


class FileEngine(ABC):
    """A call uses every core; with ``one_core``, each core serves a call of its own.

    The first answers soonest and the second does most in a second. Each compiles when first used.
    """

    def __init__(self, file: ModelFile, one_core: bool = False) -> None:
        self._file = file
        self._one_core = one_core
        self._compiled: Any = None
        self._ready = False

    def __call__(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        try:
            if not self._ready:
                with _first_call:
                    if not self._ready:
                        self._compiled = self._compile()
                        outputs = self._run(image)
                        self._ready = True
                        return outputs
            return self._run(image)
        except ImportError:
            raise
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            cause = " ".join(str(error).strip().splitlines()[-1:])[:200]
            raise ModelError(f"{self._file.path}: this model cannot be run ({cause})") from None

    @abstractmethod
    def _compile(self) -> Any: ...

    @abstractmethod
    def _run(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...


class ModelError(InputError):
    """The model is at fault, not the picture, so trying the next picture is of no use."""


class OpenVinoEngine(FileEngine):
    def __init__(self, file: ModelFile, one_core: bool = False) -> None:
        super().__init__(file, one_core)
        self._idle_requests: list[Any] = []

    def _compile(self) -> Any:
        openvino = _import_openvino()
        # Core.read_model would load the reader of every other format too, and let each try.
        manager = openvino.frontend.FrontEndManager()
        reader = manager.load_by_framework("onnx")
        model = reader.convert(reader.load(io.BytesIO(self._file.content)))
        settings = {
            "INFERENCE_PRECISION_HINT": "f32",  # or it picks bf16, which moves the boxes
            "NUM_STREAMS": str(core_count() if self._one_core else 1),
            "INFERENCE_NUM_THREADS": core_count(),
            "ENABLE_CPU_PINNING": False,
        }
        return openvino.Core().compile_model(model, "CPU", settings)

    def _run(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        try:
            request = self._idle_requests.pop()
        except IndexError:
            request = self._compiled.create_infer_request()
        outputs = request.infer(image, share_inputs=True)
        self._idle_requests.append(request)
        return outputs["boxes"], outputs["scores"]


class OnnxRuntimeEngine(FileEngine):
    def _compile(self) -> Any:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1 if self._one_core else core_count()
        options.log_severity_level = 4
        options.add_session_config_entry("session.load_model_format", "ONNX")
        return onnxruntime.InferenceSession(self._file.content, options, ["CPUExecutionProvider"])

    def _run(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        boxes, scores = self._compiled.run(["boxes", "scores"], {"image": image})
        return boxes, scores


ENGINES: dict[str, type[FileEngine]] = {
    "openvino": OpenVinoEngine,
    "onnxruntime": OnnxRuntimeEngine,
}


def installed_engines() -> list[str]:
    return [name for name in ENGINES if importlib.util.find_spec(name)]


def choose_engine(name: str | None = None) -> type[FileEngine]:
    """The engine of that name, or the fastest one installed."""
    installed = installed_engines()
    if name is not None and name not in installed:
        raise UsageError(f"{name}: no such engine here; choose from {', '.join(installed)}")
    return ENGINES[name or installed[0]]


@cache
def _import_openvino() -> ModuleType:
    """OpenVINO without its model converter, which is slow to import and holds the telemetry."""
    converter = "openvino.tools.ovc"
    if "openvino" in sys.modules:
        return importlib.import_module("openvino")
    sys.modules[converter] = None  # type: ignore[assignment]
    try:
        return importlib.import_module("openvino")
    finally:
        sys.modules.pop(converter, None)
