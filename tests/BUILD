load("//bazel:cuda.bzl", "NEEDS_CUDA")
load("//bazel:defs.bzl", "pytest_test")

HOST_LAUNCHER = "//jaxext:lib/libjaxext_host_launcher.so"

SUPPORT = [
    "conftest.py",
    "stored_program.py",
    "support.py",
    "//:MODULE.bazel",
    "//examples:traps/gradient_loop.py",
] + glob(["data/*"])

# The whole suite, on the CPU kernels and on the CUDA back end under the host launcher.
[
    pytest_test(
        name = name,
        timeout = "long",
        srcs = glob(
            ["test_*.py"],
            exclude = ["test_cuda_code.py"],
        ),
        data = SUPPORT + launcher,
        env = {"JAX_PLATFORMS": "cpu"} | {"JAXEXT_HOST_LAUNCHER": "$(rootpath %s)" % each for each in launcher},
        deps = ["//jaxext"],
    )
    for name, launcher in [
        ("python_cpu_test", []),
        (
            "python_host_launcher_test",
            [HOST_LAUNCHER],
        ),
    ]
]

pytest_test(
    name = "cuda_code_test",
    srcs = ["test_cuda_code.py"],
    data = SUPPORT + ["//csrc:cuda_reports"],
    env_inherit = ["JAXEXT_CUDA_ARCHS"],
    target_compatible_with = NEEDS_CUDA,
    deps = ["//jaxext"],
)
