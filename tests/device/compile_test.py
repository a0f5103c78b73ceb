#!/usr/bin/env python3
"""What compilers make of the device library. NVCC, CXX and CMAKE in the environment name them."""

import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
INCLUDE = ROOT / "device/include"
CMAKE = os.environ.get("CMAKE", "cmake")
CXX = [os.environ.get("CXX", "g++"), "-std=c++17", f"-I{INCLUDE}", "-Wall", "-Wextra", "-Werror"]
NVCC = [os.environ.get("NVCC", "nvcc"), "-std=c++17", f"-I{INCLUDE}", "-Werror=all-warnings"]
SM_90 = "-gencode=arch=compute_90,code=sm_90"
# What torch.utils.cpp_extension adds.
PYTORCH_FLAGS = [
    "-D__CUDA_NO_HALF_OPERATORS__",
    "-D__CUDA_NO_HALF_CONVERSIONS__",
    "-D__CUDA_NO_BFLOAT16_CONVERSIONS__",
    "-D__CUDA_NO_HALF2_OPERATORS__",
    "--expt-relaxed-constexpr",
]


class CompileTest(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def write(self, name: str, text: str) -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def output_of(self, *command: str | Path, succeeds: bool = True) -> str:
        run = subprocess.run(
            command, cwd=self.folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        self.assertEqual(run.returncode == 0, succeeds, run.stdout)
        return run.stdout

    def fake_pytorch(self) -> str:
        """Writes as much of c10 as pytorch.cuh relies on, and returns the flag that finds it."""
        headers = {
            "macros/Macros.h": "".join(
                f"#define CUDA_KERNEL_ASSERT{suffix}(...) not_mapped\n"
                for suffix in ("", "_MSG", "_PRINTF")
            ),
            "cuda/CUDADeviceAssertion.h": "#define CUDA_KERNEL_ASSERT2(condition) not_mapped",
            "util/Half.h": "namespace c10 { struct Half { unsigned short x; }; }",
            "util/BFloat16.h": "namespace c10 { struct BFloat16 { unsigned short x; }; }",
        }
        for name, text in headers.items():
            self.write(f"c10/{name}", f"#pragma once\n{text}\n")
        return f"-I{self.folder}"


class Registers(CompileTest):
    def test_assert_with_values_takes_no_more_than_plain_assert(self) -> None:
        source = self.write(
            "kernels.cu",
            f'#include "{HERE}/benchmark_kernels.cuh"\n'
            "const Kernel* used[] = {kKernels<PlainAssert>, kKernels<Firstfault>};\n",
        )
        report = self.output_of(*NVCC, SM_90, "-cubin", "-Xptxas=-v", source)
        pattern = r"entry function '_Z\d+(\w+?)I\d+(PlainAssert|Firstfault)E.*?Used (\d+) registers"
        used = {(kernel, style): int(n) for kernel, style, n in re.findall(pattern, report, re.S)}
        for kernel in ("Gather", "UnrolledGather", "EmbeddingBag", "RegisterHeavy"):
            with self.subTest(kernel):
                self.assertLessEqual(used[kernel, "Firstfault"], used[kernel, "PlainAssert"])


class Wgmma(CompileTest):
    def report(self, *flags: str) -> str:
        target = "-gencode=arch=compute_90a,code=sm_90a"
        return self.output_of(*NVCC, target, "-cubin", *flags, HERE / "wgmma_kernel.cu")

    def test_printf_serialises_it(self) -> None:
        self.assertIn("C7510", self.report())

    def test_mailbox_leaves_ptxas_nothing_to_say(self) -> None:
        self.assertEqual(self.report("-DFIRSTFAULT_MAILBOX"), "")


class Ptx(CompileTest):
    def ptx(self, *flags: str) -> str:
        source = HERE / "every_macro.cu"
        self.output_of(*NVCC, *PYTORCH_FLAGS, "-ptx", "-o", "out.ptx", *flags, source)
        return (self.folder / "out.ptx").read_text()

    def failure_paths(self, ptx: str) -> set[str]:
        return set(re.findall(r"\b(?:vprintf|__assertfail|trap|globaltimer)\b", ptx))

    def test_asserts_stay_on_under_ndebug(self) -> None:
        found = self.failure_paths(self.ptx("-DNDEBUG"))
        self.assertEqual(found, {"vprintf", "__assertfail", "trap", "globaltimer"})

    def test_mailbox_only_traps(self) -> None:
        found = self.failure_paths(self.ptx("-DFIRSTFAULT_MAILBOX"))
        self.assertEqual(found, {"trap", "globaltimer"})

    def test_disable_leaves_only_the_conditions_of_checks(self) -> None:
        for flags in (["-O3"], ["-G"]):
            with self.subTest(flags):
                ptx = self.ptx("-DFIRSTFAULT_DISABLE", *flags)
                self.assertEqual(self.failure_paths(ptx), set())
                self.assertIn("12345", ptx)  # What Clamp() gives when its check is false.


class Misuse(CompileTest):
    CASES = {
        'FIRSTFAULT_ASSERT(x, "{} {}", x)': "exactly one value for each {}",
        'FIRSTFAULT_ASSERT(x, "%d", x)': "exactly one value for each {}",
        'FIRSTFAULT_ASSERT_LT(x, 1, "{}")': "exactly one value for each {}",
        'FIRSTFAULT_CHECK(x, "{0}", x)': "write other braces as {{ and }}",
        'FIRSTFAULT_CHECK_IN("a=b", x)': "a group's name is made of",
        'FIRSTFAULT_ASSERT(x, "{}", dim3(x))': "a value must be an integer",
        'FIRSTFAULT_ASSERT(x, "{}{}{}{}{}{}{}{}{}", x, x, x, x, x, x, x, x, x)': "at most 8 values",
    }

    def test_each_mistake_is_explained_at_its_line_even_when_disabled(self) -> None:
        kernels = [
            f"__global__ void Case{i}(int x) {{ {use}; }}\n" for i, use in enumerate(self.CASES)
        ]
        source = self.write("misuse.cu", '#include "firstfault/assert.cuh"\n' + "".join(kernels))
        for flag in ("-UFIRSTFAULT_DISABLE", "-DFIRSTFAULT_DISABLE"):
            errors = self.output_of(*NVCC, "-ptx", flag, source, succeeds=False).split("error: ")
            for line, (use, explanation) in enumerate(self.CASES.items(), start=2):
                with self.subTest(use, flag=flag):
                    at_line = [error for error in errors if f"at line {line} of {source}" in error]
                    self.assertIn(explanation, "".join(at_line))


class Headers(CompileTest):
    def test_each_compiles_alone(self) -> None:
        headers = sorted(INCLUDE.rglob("*.*"))
        self.assertIn(INCLUDE / "firstfault/assert.cuh", headers)
        pytorch = self.fake_pytorch()
        for header in headers:
            if header.name == "hip_failure.h":
                continue  # Hip compiles it.
            with self.subTest(header.name):
                source = self.write("alone.cu", f'#include "{header}"\n')
                if header.suffix == ".h":
                    self.output_of(*CXX, "-fsyntax-only", "-xc++", source)
                else:
                    # Alone, a header may not use all that it declares.
                    self.output_of(*NVCC, pytorch, "-ptx", "-diag-suppress=177", source)


class PytorchMacros(CompileTest):
    SOURCE = HERE / "pytorch_macros.cu"

    def test_compile_for_the_device(self) -> None:
        self.output_of(*NVCC, *PYTORCH_FLAGS, self.fake_pytorch(), "-ptx", self.SOURCE)

    def test_keep_their_condition_message_and_values(self) -> None:
        self.output_of(*CXX, self.fake_pytorch(), "-xc++", self.SOURCE, "-o", "macros")
        endings = [
            "`which != 1`",
            "`which != 2` says `100% {{literal}}`",
            "`which != 3` says `message.text`",
            "`which != 4` says `{{{}}} of {} is {}% at 0x{:x}` (4, -8, 0.5, 255)",
            "`which != 5` says `no values`",
            "`which != 6`",
            "`scale < bias` says `scale = {}, bias = {}` (1.5, -3.25)",
        ]
        for which, ending in enumerate(endings, start=1):
            with self.subTest(ending):
                output = self.output_of("./macros", str(which), succeeds=False)
                self.assertIn(f" in `Fail` failed {ending}\n", output)


@unittest.skipUnless(shutil.which("hipcc"), "needs hipcc")
class Hip(CompileTest):
    def test_failure_only_traps(self) -> None:
        hipcc = ["hipcc", "-std=c++17", f"-I{INCLUDE}", "--offload-arch=gfx90a", "-xhip"]
        source = HERE / "every_macro.cu"
        self.output_of(*hipcc, "--cuda-host-only", "-fsyntax-only", source)
        self.output_of(*hipcc, "--cuda-device-only", "-S", "-o", "out.s", source)
        assembly = (self.folder / "out.s").read_text()
        self.assertIn("s_trap", assembly)
        self.assertNotRegex(assembly, "printf|hostcall_buffer")


class Consumer(CompileTest):
    """Builds device/examples/gather as a project of its own."""

    def build_example(self, *options: str) -> str:
        """Returns the project's cache."""
        compilers = [f"-DCMAKE_CUDA_COMPILER={NVCC[0]}", f"-DCMAKE_CXX_COMPILER={CXX[0]}"]
        self.output_of(CMAKE, ROOT / "device/examples/gather", "-Bexample", *compilers, *options)
        self.output_of(CMAKE, "--build", "example")
        return (self.folder / "example/CMakeCache.txt").read_text()

    def test_find_package(self) -> None:
        self.output_of(CMAKE, ROOT / "device", "-Blibrary")
        prefix = self.folder / "prefix"
        self.output_of(CMAKE, "--install", "library", "--component", "device", "--prefix", prefix)
        cache = self.build_example(f"-DCMAKE_PREFIX_PATH={prefix}")
        self.assertIn(f"firstfault_DIR:PATH={prefix}/", cache)

    def test_fetch_content_needs_none_of_the_programs_packages(self) -> None:
        absent = ("firstfault", "gRPC", "Protobuf", "PkgConfig", "fmt")
        cache = self.build_example(*(f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in absent))
        self.assertIn("FETCHCONTENT_SOURCE_DIR_FIRSTFAULT", cache)


if __name__ == "__main__":
    result = unittest.main(exit=False).result
    all_skipped = len(result.skipped) == result.testsRun
    raise SystemExit(1 if not result.wasSuccessful() else 77 if all_skipped else 0)
