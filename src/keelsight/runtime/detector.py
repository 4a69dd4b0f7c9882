"""The one detector, for every network."""

from __future__ import annotations

import copy
import os
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from keelsight.core import boxes as box_ops
from keelsight.core.detections import Detections
from keelsight.core.errors import InputError, UsageError
from keelsight.core.parallel import ordered_map
from keelsight.core.suppression import Suppression
from keelsight.core.tiles import join_tiles, needs_tiles
from keelsight.media.addresses import is_live
from keelsight.media.frame import Frame
from keelsight.media.images import as_frame
from keelsight.media.sonar import PingFrame, SonarSetup, as_kind, for_model
from keelsight.media.sources import OnError, Sources, frames_and_errors
from keelsight.runtime.engines import Engine, ModelError, choose_engine
from keelsight.runtime.fitting import fitted_size, network_inputs, views_of
from keelsight.runtime.model_file import ModelFile, read_model
from keelsight.runtime.model_info import MAX_SIZE, MIN_SIZE, ModelInfo
from keelsight.sonar.conversion import convert_boxes, measure
from keelsight.sonar.ping import Ping

SCORING_CONF = 0.001
MAX_DETECTIONS = 1000

Confidence = float | Sequence[float] | np.ndarray


def load(
    model: str | os.PathLike[str] = "ships",
    *,
    size: int | None = None,
    conf: Confidence | None = None,
    max_detections: int = MAX_DETECTIONS,
    tiled: bool | None = None,
    engine: str | None = None,
) -> Detector:
    """Open a bundled model, a run folder or a model file.

    ``size`` (the longer side), ``conf`` and ``tiled`` replace the model's own settings.
    ``engine`` is ``openvino``, ``onnxruntime`` or ``cuda``; the default is the CPU's fastest.
    """
    file, build = read_model(model), choose_engine(engine)
    detector = Detector(build(file), file.info, file.path, build(file, one_core=True))
    return detector.with_settings(size=size, conf=conf, max_detections=max_detections, tiled=tiled)


def one_core_detector(file: ModelFile, engine: str | None = None) -> Detector:
    """For calls that come side by side: most gets done when each keeps to a core of its own."""
    return Detector(choose_engine(engine)(file, one_core=True), file.info, file.path)


class Detector:
    """Call it on one picture, or ``stream`` many. Threads may share it.

    ``stream`` calls ``stream_engine``, if there is one, or else ``engine``, from a thread per core.
    """

    def __init__(
        self,
        engine: Engine,
        info: ModelInfo,
        path: Path | None = None,
        stream_engine: Engine | None = None,
    ) -> None:
        self.info = info
        self.path = path
        self.thresholds = np.array(info.thresholds, np.float32)
        self.max_detections = MAX_DETECTIONS
        self.sonar = SonarSetup()
        self._engine = engine
        self._stream_engine = stream_engine or engine

    def with_settings(
        self,
        *,
        conf: Confidence | None = None,
        max_detections: int | None = None,
        size: int | None = None,
        tiled: bool | None = None,
        suppression: Suppression | None = None,
        sonar: SonarSetup | None = None,
    ) -> Detector:
        """A detector that shares this one's engine. ``conf`` is one number, or one per class."""
        changed = copy.copy(self)
        if conf is not None:
            values = np.asarray(conf, np.float32)
            if values.shape not in ((), self.thresholds.shape):
                raise UsageError(f"conf needs one number, or {len(self.thresholds)}: one per class")
            if not ((values >= 0) & (values <= 1)).all():
                raise UsageError(f"conf must be between 0 and 1, not {conf}")
            changed.thresholds = np.full_like(self.thresholds, values)
        if max_detections is not None:
            if max_detections < 1:
                raise UsageError(f"max_detections must be at least 1, not {max_detections}")
            changed.max_detections = max_detections
        if size is not None and size != self.info.size:
            if self.info.fit == "stretch":
                raise UsageError(f"{self.info.network} works only at size {self.info.size}")
            if not MIN_SIZE <= size <= MAX_SIZE:
                raise UsageError(f"size must be between {MIN_SIZE} and {MAX_SIZE}, not {size}")
            changed.info = replace(changed.info, size=size)
        if tiled and self.info.points != "none":
            raise UsageError("a model that reads a point map cannot search in tiles")
        if tiled is not None:
            changed.info = replace(changed.info, tiled=tiled)
        if suppression is not None:
            changed.info = replace(changed.info, suppression=suppression)
        if sonar is not None:
            if sonar != SonarSetup() and self.info.input_kind == "camera":
                raise UsageError("sonar settings need a sonar model, and this one is for cameras")
            changed.sonar = sonar
        return changed

    def __call__(
        self, picture: str | os.PathLike[str] | bytes | np.ndarray | Image.Image | Frame | Ping
    ) -> Detections:
        """What is in a picture file or its bytes, an RGB or grey array, a PIL image or a ping."""
        frame = PingFrame(picture) if isinstance(picture, Ping) else as_frame(picture)
        return self._detect(self._admit(frame), self._engine)

    def stream(
        self, sources: Sources, on_error: OnError | None = None
    ) -> Generator[tuple[Frame, Detections], None, None]:
        """Each frame of the sources with what is in it, in order, using every core.

        An input that cannot be used goes to ``on_error``, or is raised without one.
        """

        def work(item: Frame | InputError) -> tuple[Frame, Detections] | InputError:
            if isinstance(item, InputError):
                return item
            try:
                frame = self._admit(item)
                return frame, self._detect(frame, self._stream_engine)
            except InputError as error:
                return error

        items = frames_and_errors(sources, self._admit)
        # Reading ahead of a camera would make every result several frames old.
        live = any(map(is_live, sources if isinstance(sources, list | tuple) else [sources]))
        results = (work(item) for item in items) if live else ordered_map(work, items)
        with closing(results):
            for result in results:
                if not isinstance(result, InputError):
                    yield result
                elif on_error is None or isinstance(result, ModelError):
                    raise result
                else:
                    on_error(result)

    def _admit(self, frame: Frame) -> Frame:
        return for_model(frame, self.info.input_kind, self.sonar)

    def _detect(self, frame: Frame, engine: Engine) -> Detections:
        if self.info.input_kind == "camera":
            return self._detect_pixels(frame, engine)
        view = as_kind(frame, self.info.input_kind)
        found = self._detect_pixels(view, engine)
        if view.geometry is None or frame.geometry is None:
            return found
        found = found.with_columns(**measure(found.boxes, view.geometry))
        if view.geometry is frame.geometry:
            return found
        return replace(found, boxes=convert_boxes(found.boxes, view.geometry, frame.geometry))

    def _detect_pixels(self, frame: Frame, engine: Engine) -> Detections:
        if self.info.tiled and needs_tiles(*frame.size, self.info.size):
            found = self._detect_in_tiles(frame)
        else:
            found = self._detect_whole(frame, engine)
        return found[: self.max_detections] if len(found) > self.max_detections else found

    def _detect_in_tiles(self, frame: Frame) -> Detections:
        tiles, views = views_of(frame, self.info)
        whole, *in_tiles = ordered_map(
            lambda view: self._detect_whole(view, self._stream_engine), views
        )
        found, rule = join_tiles(whole, tiles, in_tiles), self.info.suppression
        # Boxes that grew in joining may now overlap. Soft scores must not be lowered twice.
        if rule.kind == "soft":
            return found
        return replace(rule, vote=False).apply(found, self.thresholds)

    def _detect_whole(self, frame: Frame, engine: Engine) -> Detections:
        width, height = frame.size
        fitted = fitted_size(width, height, self.info.size, self.info.fit)
        found = self._find(network_inputs(frame, self.info), *fitted, engine)
        scale = np.array([width / fitted[0], height / fitted[1]] * 2, np.float32)
        return replace(found, boxes=box_ops.clip(found.boxes * scale, width, height))

    def _find(
        self, inputs: Sequence[np.ndarray], width: int, height: int, engine: Engine
    ) -> Detections:
        """The suppressed boxes in an input whose picture fills ``width`` by ``height``."""
        boxes, scores = engine(*inputs)
        classes = self.info.classes
        if scores.shape[1:] != (len(classes),) or boxes.shape != (len(scores), 4):
            raise ModelError(f"{self.path}: its outputs do not fit its {len(classes)} classes")
        scores = scores.ravel()
        floor = self.info.suppression.lowest_score(self.thresholds)
        places = np.flatnonzero(scores >= floor)
        if not len(places):
            return Detections.empty(classes)  # most frames of a watch
        most = max(self.info.suppression.most_candidates, self.max_detections)
        if len(places) > most:
            places = places[np.argpartition(scores[places], -most)[-most:]]
        rows, class_ids = np.divmod(places, len(classes))
        boxes = box_ops.clip(boxes[rows], width, height)
        real = (boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])
        candidates = Detections(boxes[real], scores[places[real]], class_ids[real], classes)
        return self.info.suppression.apply(candidates, self.thresholds)
