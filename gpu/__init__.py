"""Nearest-neighbour search on a GPU, through wgpu and WGSL compute shaders."""
