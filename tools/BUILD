load("@rules_python//python:defs.bzl", "py_binary", "py_library")
load("//bazel:cuda.bzl", "NEEDS_CUDA")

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
