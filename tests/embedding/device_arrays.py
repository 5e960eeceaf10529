"""Run by test_device_arrays.py, on the simulated GPU. It stands in for a library such as PyTorch."""

import ctypes

import numpy as np
import rayfit
from rayfit._abi import library as cuda
from rayfit._dlpack import DeviceArray, _Tensor

POINTER, SIZE = ctypes.c_void_p, ctypes.c_size_t
new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, POINTER, ctypes.c_char_p, POINTER)(
    ("PyCapsule_New", ctypes.pythonapi)
)
pool, stream = POINTER(), POINTER()
assert cuda.cudaMemPoolCreate(ctypes.byref(pool), bytes(256)) == 0


class Tensor:
    def __init__(self, shape, dtype):
        self.values, self.data = np.empty(shape, dtype), POINTER()
        assert cuda.cudaMallocFromPoolAsync(ctypes.byref(self.data), SIZE(self.values.nbytes), pool, stream) == 0
        self.described = _Tensor(self.data.value, 2, 0, len(shape), 2, 8 * self.values.itemsize, 1)
        self.described.shape = (ctypes.c_int64 * len(shape))(*shape)

    def __dlpack__(self, stream):
        assert stream == globals()["stream"].value
        return new_capsule(ctypes.addressof(self.described), b"dltensor", None)


def allocate(shape, dtype):
    return DeviceArray(Tensor(shape, dtype), allocate, stream.value)


def upload(values):
    """The copy stays pending, so a kernel on any other stream would read unwritten memory."""
    array = allocate(values.shape, values.dtype)
    array.owner.values[...] = values
    assert cuda.cudaMemcpyAsync(array.owner.data, array.owner.values.ctypes, SIZE(values.nbytes), 4, stream) == 0
    return array


def download(array):
    assert (
        cuda.cudaMemcpyAsync(array.owner.values.ctypes, array.owner.data, SIZE(array.owner.values.nbytes), 4, stream)
        == 0
    )
    assert cuda.cudaStreamSynchronize(stream) == 0
    return array.owner.values


volume = np.random.default_rng(0).random((5, 6, 7), "f4")
poses = np.array([rayfit.compose_pose([0, 0, angle]) for angle in (10, 80)])
projector = rayfit.Projector(rayfit.circle_vectors([0], "cone", 1, 50, 80), "cone", (4, 9), volume.shape, 1)


def chain(move):
    images = projector.forward(projector.prepare(move(volume)), poses)
    blurred = rayfit.stages.blur(images, move(np.array([0.5, 1])))
    losses, seed = rayfit.objective(blurred, move(np.ones((4, 9), "f4")), "gaussian", sum_axes=3)
    return losses, projector.adjoint(seed, poses)


for _ in range(2):
    assert cuda.cudaStreamCreate(ctypes.byref(stream)) == 0
    for found, expected in zip(chain(upload), chain(np.array), strict=True):
        np.testing.assert_array_equal(download(found), expected)
print("equal")
