"""A PyTorch extension that uses the device library: python setup.py build_ext --inplace"""

from pathlib import Path

from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

HERE = Path(__file__).resolve().parent
# In a project of your own, copy device/include/firstfault into it and point this at the copy.
FIRSTFAULT_INCLUDE = HERE.parents[1] / "include"

setup(
    name="checked_lookup",
    ext_modules=[
        CUDAExtension(
            "checked_lookup",
            ["lookup.cu"],
            include_dirs=[str(FIRSTFAULT_INCLUDE)],
            # Optional: failures then name lookup.cu, and not the folder that it was built in.
            extra_compile_args={"cxx": [], "nvcc": [f"-Xcompiler=-fmacro-prefix-map={HERE}/="]},
        )
    ],
    cmdclass={"build_ext": BuildExtension},
)
