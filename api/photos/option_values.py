"""The values that command-line options accept. This module is apart so that `--help` stays fast."""

from typing import Literal

Quality = Literal["fast", "normal", "high"]
Features = Literal["rootsift", "sift", "orb"]
Matcher = Literal["auto", "cpu", "gpu"]
ExportFormat = Literal["colmap-text", "3dgs", "nerfstudio", "ply"]
