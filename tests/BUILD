load("//bazel:cuda.bzl", "HAS_CUDA", "NEEDS_CUDA")
load("//bazel:defs.bzl", "pytest_test")

HOST_LAUNCHER = "//jaxext:lib/libjaxext_host_launcher.so"

PTX_RUNNER = "//jaxext:lib/libjaxext_ptx_runner.so"

SUPPORT = [
    "conftest.py",
    "operations.py",
    "stored_pickles.py",
    "stored_program.py",
    "support.py",
    "//:MODULE.bazel",
    "//benchmarks:random_draws.py",
    "//benchmarks:random_programs.py",
    "//examples:complex_take.py",
    "//examples:lanczos.py",
    "//examples:timing.py",
    "//examples:traps/gradient_loop.py",
] + glob(["data/*"])

SUITE = glob(["test_*.py"])

[
    pytest_test(
        name = name,
        timeout = "eternal",
        srcs = srcs,
        args = [
            "--numprocesses=auto",
            "--dist=worksteal",
        ] + (["--sample=3"] if emulator and srcs == SUITE else []),
        data = SUPPORT + emulator,
        env = {"JAX_PLATFORMS": "cpu"} | {"JAXEXT_HOST_LAUNCHER": "$(rootpath %s)" % each for each in emulator},
        env_inherit = ["JAXEXT_SAMPLE_SEED"],
        # With nvcc, the PTX runner takes the host launcher's place.
        tags = ["manual"] if HAS_CUDA and HOST_LAUNCHER in emulator else [],
        deps = ["//jaxext"],
    )
    for name, srcs, emulator in [
        ("python_cpu_test", SUITE, []),
        (
            "python_host_launcher_test",
            SUITE,
            [HOST_LAUNCHER],
        ),
        (
            "python_ptx_test",
            SUITE,
            [PTX_RUNNER],
        ),
        (
            "check_ptx_test",
            [
                "nvcc/test_main_job.py",
                "nvcc/test_ptx.py",
            ],
            [PTX_RUNNER],
        ),
    ]
]

pytest_test(
    name = "cuda_code_test",
    srcs = ["nvcc/test_cuda_code.py"],
    data = SUPPORT + ["//csrc:cuda_reports"],
    env_inherit = ["JAXEXT_CUDA_ARCHS"],
    target_compatible_with = NEEDS_CUDA,
    deps = ["//jaxext"],
)

pytest_test(
    name = "gpu_model_test",
    timeout = "eternal",
    srcs = [
        "nvcc/test_gpu_model.py",
        "nvcc/test_recorded_counts.py",
    ],
    args = [
        "--numprocesses=auto",
        "--dist=worksteal",
    ],
    data = SUPPORT + [PTX_RUNNER],
    env = {
        "JAX_PLATFORMS": "cpu",
        "JAXEXT_HOST_LAUNCHER": "$(rootpath %s)" % PTX_RUNNER,
    },
    deps = ["//tools:model_library"],
)
