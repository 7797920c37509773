"""The true cameras and geometry behind a set of rendered photos."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from slackwater.sim.scene.camera import Array, SceneCamera, centre_of
from slackwater.sim.scene.harbour import Face
from slackwater.sim.scene.rendering import cast_rays


@dataclass(frozen=True)
class GroundTruth:
    """Each photo's camera and pose, by file name. The world is in metres, with z up."""

    intrinsics: dict[str, SceneCamera]
    camera_from_world: dict[str, Array]
    """(3, 4), with x right, y down and z forward."""
    _faces: Sequence[Face] = field(repr=False)

    def points_behind(self, name: str, xy: ArrayLike) -> Array:
        """Back-projects a photo's (n, 2) pixel positions onto the scene.

        Returns the (n, 3) world points that lie behind those pixels, with NaN for the sky.
        """
        pose = self.camera_from_world[name]
        rays = self.intrinsics[name].rays(np.asarray(xy, np.float64))
        directions = np.column_stack([rays, np.ones(len(rays))]) @ pose[:, :3]
        return cast_rays(self._faces, centre_of(pose), directions)

    def project(self, name: str, points: ArrayLike) -> Array:
        """Projects (n, 3) points to (n, 2) pixel positions in a photo, ignoring occlusion."""
        pose = self.camera_from_world[name]
        in_camera = np.asarray(points, np.float64) @ pose[:, :3].T + pose[:, 3]
        return self.intrinsics[name].pixels(in_camera[:, :2] / in_camera[:, 2:])
