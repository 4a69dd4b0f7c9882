"""A generated seascape, so that the demo needs nobody's photograph."""

from collections.abc import Sequence

import cv2
import numpy as np

from keelsight.report.drawing import Colour, draw_text

WIDTH, HEIGHT, HORIZON = 1280, 720, 372
_OVERSAMPLE = 3
_WHITE, _GLASS, _STEEL = (246, 245, 240), (34, 48, 64), (70, 76, 84)


def draw_scene() -> np.ndarray:
    random = np.random.default_rng(7)
    waves = _waves(random)
    scene = np.concatenate([_sky(random), _sea(waves)])
    for boat, x, waterline in (
        (_container_ship(random), 650, 402),
        (_sloop(1.35, (24, 44, 86)), 470, 452),
        (_sloop(3.7, _WHITE), 70, 590),
        (_kayak(), 800, 628),
    ):
        _float(scene, boat.pixels(), x, waterline, waves)
    scene += random.normal(0, 1.5, (HEIGHT, WIDTH, 1))
    image = cv2.GaussianBlur(scene, (0, 0), 0.5).clip(0, 255).astype(np.uint8)
    draw_text(image, "Generated scene, not a photograph", (14, HEIGHT - 14), size=18, above=True)
    return image


def _noise(
    random: np.random.Generator, width: int, height: int, cells: tuple[int, int]
) -> np.ndarray:
    """Smooth noise of unit spread: ``cells`` across and down, with four finer octaves."""
    total = np.zeros((height, width), np.float32)
    for octave in range(5):
        grid = random.standard_normal((cells[1] << octave, cells[0] << octave), np.float32)
        total += cv2.resize(grid, (width, height), interpolation=cv2.INTER_CUBIC) * 0.55**octave
    return total / total.std()


def _blend(
    first: np.ndarray | Colour, second: np.ndarray | Colour, share: np.ndarray
) -> np.ndarray:
    share = share.clip(0, 1)[..., None]
    return (np.asarray(first) * (1 - share) + np.asarray(second) * share).astype(np.float32)


def _sky(random: np.random.Generator) -> np.ndarray:
    rows, columns = np.mgrid[:HORIZON, :WIDTH]
    sky = _blend((58, 120, 196), (206, 224, 236), (rows / HORIZON) ** 1.5)
    clouds = _noise(random, WIDTH, HORIZON, (6, 6))
    sky = _blend(sky, (250, 250, 252), np.tanh((clouds - 0.35) * 0.6) * 0.9)
    for reach, peak, colour in ((760, 62, (150, 174, 196)), (430, 44, (104, 132, 146))):
        ridge = (1 + 0.22 * _noise(random, WIDTH, 1, (9, 1))) * peak
        ridge = ridge * np.sqrt((1 - columns / reach).clip(0))
        sky = _blend(sky, colour, ridge - (HORIZON - rows) + 1)
    return sky


def _waves(random: np.random.Generator) -> np.ndarray:
    """The water's slope at each pixel under the horizon: flat noise, seen in perspective."""
    rows, columns = np.mgrid[: (HEIGHT - HORIZON) * 2, : WIDTH * 2] / 2
    distance = 1 / (rows + 45)
    across, away = (columns - WIDTH / 2) * distance * 130 + 500, distance * 1.5e5
    water = _noise(random, 1024, 1024, (26, 34))
    places = np.dstack([across, away]).astype(np.float32)
    slope = cv2.remap(
        water, places[..., 0], places[..., 1], cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT
    )
    return cv2.resize(slope, (WIDTH, HEIGHT - HORIZON), interpolation=cv2.INTER_AREA)


def _sea(waves: np.ndarray) -> np.ndarray:
    nearness = np.linspace(0, 1, len(waves))[:, None].repeat(WIDTH, 1)
    sea = _blend((78, 126, 164), (14, 68, 104), nearness**0.6) + waves[..., None] * 7
    return _blend(sea, (176, 206, 228), (waves - 0.5) * 0.28)


def _float(scene: np.ndarray, boat: np.ndarray, x: int, waterline: int, waves: np.ndarray) -> None:
    """Lay a boat on the water, over its rippled reflection."""
    height, width = boat.shape[:2]
    depth = min(height * 6 // 10, HEIGHT - waterline)
    rows, columns = np.mgrid[:depth, :width].astype(np.float32)
    ripple = waves[waterline - HORIZON :][:depth, x : x + width]
    sway = (ripple * (1.5 + rows / 14)).astype(np.float32)
    mirror = cv2.remap(
        boat, columns + sway, height - 2 - np.abs(rows / 0.6 + sway), cv2.INTER_LINEAR
    )
    mirror *= (0.55 * (1 - rows / depth) ** 2)[..., None]
    mirror *= np.array([0.65, 0.65, 0.65, 1])
    for layer, top in ((mirror, waterline), (boat, waterline - height)):
        behind = scene[top : top + len(layer), x : x + width]
        behind[:] = behind * (1 - layer[..., 3:] / 255) + layer[..., :3]


class _Boat:
    """A side view in its own units, with y upwards from the waterline."""

    def __init__(self, length: float, height: float, scale: float) -> None:
        self._size = round(length * scale), round(height * scale)
        self._scale = scale * _OVERSAMPLE
        self._canvas = np.zeros((*(side * _OVERSAMPLE for side in self._size[::-1]), 4), np.uint8)

    def fill(
        self, colour: Colour, points: Sequence[float] | np.ndarray, shade: float = 0.12
    ) -> None:
        """A polygon of x, y, x, y..., darkening by ``shade`` towards its lower right."""
        corners = self._placed(points)
        x, y, width, height = cv2.boundingRect(corners)
        part = self._canvas[y : y + height, x : x + width]
        mask = cv2.fillPoly(np.zeros(part.shape[:2], np.uint8), [corners], 1, offset=(-x, -y)) > 0
        rows, columns = np.nonzero(mask)
        light = 1 - shade * (rows / height + columns / width) / 2
        part[mask] = np.column_stack([light[:, None] * colour, np.full(len(rows), 255)])

    def box(self, colour: Colour, x: float, y: float, width: float, height: float) -> None:
        self.fill(colour, [x, y, x + width, y, x + width, y + height, x, y + height], 0.22)

    def line(self, colour: Colour, points: Sequence[float], width: float) -> None:
        thickness = max(round(width * self._scale), 1)
        cv2.polylines(self._canvas, [self._placed(points)], False, (*colour, 255), thickness)

    def person(self, jacket: Colour, x: float, y: float, height: float) -> None:
        self.line(jacket, [x, y, x + 0.04 * height, y + 0.5 * height], 0.36 * height)
        for colour, rise in (((58, 42, 34), 0.88), ((214, 160, 128), 0.83)):
            self.line(
                colour, [x + (1.35 - rise * 1.45) * height, y + rise * height] * 2, 0.24 * height
            )

    def pixels(self) -> np.ndarray:
        """RGBA, with the colours already multiplied by their opacity."""
        return cv2.resize(self._canvas, self._size, interpolation=cv2.INTER_AREA).astype(np.float32)

    def _placed(self, points: Sequence[float] | np.ndarray) -> np.ndarray:
        places = np.reshape(points, (-1, 2)) * [self._scale, -self._scale] + [0, len(self._canvas)]
        return places.round().astype(np.int32)


def _curve(*points: float) -> np.ndarray:
    """From the first point to the third, bent towards the second."""
    start, pull, end = np.reshape(points, (3, 2))
    along = np.linspace(0, 1, 16)[:, None]
    return ((1 - along) ** 2 * start + 2 * along * (1 - along) * pull + along**2 * end).ravel()


def _sloop(scale: float, hull: Colour) -> _Boat:
    boat = _Boat(100, 134, scale)
    boat.line(_STEEL, [3, 8, 52, 132, 98, 11], 0.2)
    boat.fill((252, 250, 244), np.r_[_curve(51, 129, 24, 84, 13, 20), 51, 18], 0.2)
    boat.fill(
        (255, 253, 248),
        np.r_[_curve(96, 13, 86, 66, 55, 122), _curve(55, 122, 63, 64, 54, 16)],
        0.26,
    )
    for height, leech in ((42, 18), (62, 23.5), (82, 30), (102, 38)):
        boat.line((206, 206, 204), [leech, height + 1.5, 51, height], 0.25)
    boat.line((150, 154, 160), [52, 10, 52, 132], 1.0)
    boat.line((28, 50, 96), [12, 19, 52, 17], 1.3)
    boat.person((206, 44, 36), 13, 8, 8)
    boat.person((240, 190, 40), 22, 8, 7.5)
    boat.fill(_WHITE, [28, 8, 30, 13.5, 58, 13.5, 74, 9])
    for x in (34, 43, 52):
        boat.box(_GLASS, x, 10.4, 6.5, 1.7)
    boat.fill(hull, np.r_[_curve(2, 8, 50, 7.5, 99, 11), _curve(99, 11, 95, 3, 88, 0), 6, 0], 0.3)
    boat.line((28, 50, 96), [5, 1.2, 90, 1.2], 1.1)
    boat.line((196, 200, 204), [2, 8, 2, 12, 50, 12, 98, 15, 98, 11], 0.25)
    return boat


def _container_ship(random: np.random.Generator) -> _Boat:
    boat = _Boat(200, 54, 2.8)
    paints = [(168, 54, 40), (32, 84, 148), (206, 116, 40), (176, 180, 182), (40, 112, 92)]
    for x in [6, *range(47, 172, 13)]:
        for tier in range(random.integers(4, 7) - (x > 155)):
            boat.box(paints[random.integers(len(paints))], x, 14 + 3.2 * tier, 12, 3)
    boat.box((196, 60, 44), 21, 14, 6, 26)
    boat.box(_GLASS, 21, 39, 6, 3)
    boat.box(_WHITE, 28, 14, 15, 28)
    boat.box(_WHITE, 27, 41, 18, 4)
    boat.box(_GLASS, 29, 42.4, 15.5, 1.4)
    for x in range(30, 42, 3):
        for y in range(18, 40, 4):
            boat.box(_GLASS, x, y, 1, 1.1)
    boat.line(_WHITE, [34, 45, 35, 52, 37, 45], 0.5)
    boat.box(_STEEL, 32.5, 52, 5, 0.6)
    boat.line(_WHITE, [189, 16, 189, 31], 0.7)
    boat.fill(
        (34, 48, 72),
        np.r_[1, 14, 172, 14, 177, 17, _curve(199, 18, 191, 8, 189, 0), 8, 0, 2, 6],
        0.35,
    )
    boat.fill((150, 50, 42), [8, 0, 5.4, 2.6, 190, 2.6, 194, 1.8, 195, 0])
    return boat


def _kayak() -> _Boat:
    boat = _Boat(100, 34, 2.9)
    boat.person((226, 58, 36), 47, 6, 19)
    boat.fill(
        (252, 190, 24),
        np.r_[_curve(1, 7, 50, 6, 99, 8), _curve(99, 8, 92, 0, 80, 0), _curve(20, 0, 8, 0, 1, 7)],
        0.35,
    )
    boat.line(_GLASS, [39, 6.6, 60, 6.8], 1.2)
    boat.line(_GLASS, [66, 30, 44, 1], 0.7)
    boat.line((240, 120, 30), [68, 32, 64, 27], 2.4)
    boat.line((214, 160, 128), [49, 16, 53, 15, 58, 19.5], 1.8)
    return boat
