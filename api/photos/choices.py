"""The choices that commands offer. They stand apart so that `--help` need load nothing else."""

from typing import Literal

Quality = Literal["fast", "normal", "high"]
Features = Literal["rootsift", "sift", "orb"]
Matcher = Literal["auto", "cpu", "gpu"]
ExportFormat = Literal["colmap-text", "3dgs", "nerfstudio", "ply"]
Policy = Literal["governor", "fifo", "latest"]
