import numpy as np
import pytest


@pytest.fixture
def camera():
    """Make a 1280x720 pinhole camera over a plane whose x is east and y north."""

    def make(height=8.0, tilt=20.0, heading=0.0, at=(0.0, 0.0), fov=70.0):
        down, turn = np.radians([tilt, heading])
        right = np.array([np.cos(turn), -np.sin(turn), 0])
        ahead = np.array([np.sin(turn) * np.cos(down), np.cos(turn) * np.cos(down), -np.sin(down)])
        axes = np.array([right, np.cross(ahead, right), ahead])

        def project(metres):
            flat = np.atleast_2d(metres) - np.array(at)
            rays = np.column_stack([flat, np.full(len(flat), -height)]) @ axes.T
            return rays[:, :2] / rays[:, 2:] * 640 / np.tan(np.radians(fov / 2)) + (640, 360)

        return project

    return make


@pytest.fixture
def scene_text():
    def make(project, metres=((-3, 16), (5, 16), (8, 40), (-8, 40)), rest="", relabel=np.array):
        points = [
            {"pixel": pixel.tolist(), "metres": relabel(place).tolist()}
            for pixel, place in zip(project(metres), metres, strict=True)
        ]
        return f"picture: [1280, 720]\nplane: {points}\n{rest}"

    return make
