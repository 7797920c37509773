"""Fault injection on a real adapter: ways in which a device can silently drop work."""

import numpy as np
from wgpu.backends import wgpu_native as native


def _wrap(monkeypatch, owner, name, replacement):
    """Replaces a method. `replacement` gets the real, bound method before the call's arguments."""
    real = getattr(owner, name)

    def method(self, *arguments, **named):
        return replacement(real.__get__(self), *arguments, **named)

    monkeypatch.setattr(owner, name, method)


def _patched(owner, name, replacement):
    return lambda monkeypatch: _wrap(monkeypatch, owner, name, replacement)


def _dropped(owner, name):
    return _patched(owner, name, lambda *_: None)


def _dispatches(replacement):
    return _patched(native.GPUComputePassEncoder, "dispatch_workgroups", replacement)


def _copies(replacement):
    return _patched(native.GPUCommandEncoder, "copy_buffer_to_buffer", replacement)


def _edited_shader(old, new):
    def create(real, *, code):
        assert old in code
        return real(code=code.replace(old, new))

    return _patched(native.GPUDevice, "create_shader_module", create)


def _blank_buffers(dimensions):
    """Zeroes the uploads with this many dimensions: 2 for the table of pairs, 1 for the keys."""

    def create(real, *, data, usage):
        return real(data=np.zeros_like(data) if data.ndim == dimensions else data, usage=usage)

    return _patched(native.GPUDevice, "create_buffer_with_data", create)


def _copy_but_one_word(real, source, _from, target, _to, size):
    real(source, 4, target, 4, size - 4)


FAULTS = {
    "submission": _dropped(native.GPUQueue, "submit"),
    "dispatch": _dropped(native.GPUComputePassEncoder, "dispatch_workgroups"),
    "last workgroup": _dispatches(lambda real, groups, pairs: real(groups - 1, pairs)),
    "last pair": _dispatches(lambda real, groups, pairs: real(groups, pairs - 1)),
    "one thread's end": _edited_shader(
        "    checksum += store_nearest(pair, own_queries.x",
        "    if thread == 7u { return; }\n    checksum += store_nearest(pair, own_queries.x",
    ),
    "end of a loop": _edited_shader("at < count;", "at < count - group.x;"),
    "upload of rows": _dropped(native.GPUQueue, "write_buffer"),
    "end of an upload": _patched(
        native.GPUQueue, "write_buffer", lambda real, buffer, at, rows: real(buffer, at, rows[:-1])
    ),
    "upload of the table": _blank_buffers(2),
    "upload of the empty keys": _blank_buffers(1),
    "copy": _dropped(native.GPUCommandEncoder, "copy_buffer_to_buffer"),
    "half of a copy": _copies(lambda real, *places: real(*places[:-1], places[-1] // 8 * 4)),
    "one word of a copy": _copies(_copy_but_one_word),
}


def edit_read_backs(monkeypatch, edit):
    def read(real):
        return edit(np.frombuffer(real(), np.uint32).copy())

    _wrap(monkeypatch, native.GPUBuffer, "read_mapped", read)
