load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")
load("@rules_python//python:defs.bzl", "py_binary", "py_library")
load("//bazel:cuda.bzl", "NEEDS_CUDA")
load("//bazel:defs.bzl", "COPTS")

exports_files(["build_config.py"])

py_library(
    name = "model_library",
    testonly = True,
    srcs = glob(["gpu_model/*.py"]),
    data = [
        "gpu_model/recorded.json",
        "//csrc:cuda_reports",
        "//jaxext:lib/libjaxext_ptx_runner.so",
    ],
    imports = ["."],
    target_compatible_with = NEEDS_CUDA,
    visibility = ["//tests:__pkg__"],
    deps = ["//jaxext"],
)

# tools/gpu-model runs this.
py_binary(
    name = "model",
    testonly = True,
    srcs = ["gpu_model/__main__.py"],
    main = "gpu_model/__main__.py",
    deps = [":model_library"],
)

cc_library(
    name = "simulated_cores",
    testonly = True,
    srcs = [
        "cpu_scaling/simulate.cc",
        "cpu_scaling/workloads.cc",
    ],
    hdrs = glob(["cpu_scaling/*.h"]),
    copts = COPTS,
    linkstatic = True,
    visibility = ["//tests/cpp:__pkg__"],
    deps = ["//csrc:cpu"],
)

# tools/cpu-scaling runs this.
cc_binary(
    name = "cpu_scaling",
    testonly = True,
    srcs = [
        "cpu_scaling/main.cc",
        "cpu_scaling/paths.cc",
    ],
    copts = COPTS,
    deps = [":simulated_cores"],
)
