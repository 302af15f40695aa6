load("@rules_python//python:defs.bzl", "py_binary")
load("//bazel:cuda.bzl", "NEEDS_CUDA")

exports_files(["build_config.py"])

# tools/gpu-model runs this.
py_binary(
    name = "model",
    testonly = True,
    srcs = glob(["gpu_model/*.py"]),
    data = [
        "//csrc:cuda_reports",
        "//jaxext:lib/libjaxext_ptx_runner.so",
    ],
    imports = ["."],
    main = "gpu_model/__main__.py",
    target_compatible_with = NEEDS_CUDA,
    visibility = ["//tests:__pkg__"],
    deps = ["//jaxext"],
)
