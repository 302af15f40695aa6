load("@rules_cc//cc:defs.bzl", "cc_test")
load("@rules_python//python:defs.bzl", "py_test")

cc_test(
    name = "histogram",
    size = "small",
    srcs = ["histogram.cc"],
    deps = ["@jaxext//:cpu"],
)

py_test(
    name = "gradient",
    size = "small",
    srcs = ["gradient.py"],
    deps = ["@jaxext"],
)
