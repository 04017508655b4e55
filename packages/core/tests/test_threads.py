import os

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from uq_core.runtime import serial_scipy


def threads_of(package):
    folder = f"{os.sep}{package}.libs{os.sep}"
    return [found["num_threads"] for found in threadpool_info() if folder in found["filepath"]]


def test_only_scipys_blas_is_held_to_one_thread_and_only_within_the_block():
    with serial_scipy():
        if not threads_of("scipy"):
            pytest.skip("SciPy has no BLAS of its own here.")
    with threadpool_limits(2, "blas"):
        with pytest.raises(np.linalg.LinAlgError), serial_scipy():
            assert (threads_of("scipy"), threads_of("numpy")) == ([1], [2])
            np.linalg.cholesky(-np.eye(2))
        assert threads_of("scipy") == [2]
