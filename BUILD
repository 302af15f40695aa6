# What other workspaces depend on.
package(default_visibility = ["//visibility:public"])

exports_files([
    "MODULE.bazel",
    "pyproject.toml",
])

alias(
    name = "jaxext",
    actual = "//jaxext",
)

alias(
    name = "cpu",
    actual = "//csrc:cpu",
)

alias(
    name = "cuda",
    actual = "//csrc:cuda",
)
