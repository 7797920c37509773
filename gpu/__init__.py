"""The wgpu device and its WGSL shaders."""
