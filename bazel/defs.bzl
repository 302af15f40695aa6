"""Flags and test macros."""

load("@jaxext_env//:config.bzl", "CXX_FLAGS")
load("@rules_python//python:defs.bzl", "py_test")

# Warnings are errors with --define=strict=1, which tools/test passes.
STRICT = str(Label("//csrc:strict"))
COPTS = CXX_FLAGS + select({STRICT: ["-Werror"], "//conditions:default": []})

# The suffix of each variant of a C++ target, with its compiler and linker flags.
SANITIZERS = {
    "_asan": [
        "-fsanitize=address,undefined",
        "-fno-sanitize-recover=all",
    ],
    "_tsan": ["-fsanitize=thread"],
}

# The plain variant reports the warnings.
def variant_copts(variant, level = "-O3"):
    return COPTS + (SANITIZERS[variant] + ["-O0", "-w"] if variant else [level])

def join_by_folder(name, srcs):
    """Makes one C++ file for each folder, which includes its sources and so reads each header once.

    Args:
      name: the target that stands for those files.
      srcs: the paths of the sources.
    """
    by_folder = {}
    for source in srcs:
        joined = "%s/%s.cc" % (name, source.rpartition("/")[0])
        by_folder.setdefault(joined, []).append("%s/%s" % (native.package_name(), source))
    commands = [
        "printf '#include \"%%s\"\\n' %s > $(location %s)" % (" ".join(sources), joined)
        for joined, sources in by_folder.items()
    ]
    native.genrule(name = name, outs = by_folder.keys(), cmd = "\n".join(commands))

def pytest_test(name, srcs, args = [], data = [], **kwargs):
    main = Label("//bazel:pytest_main.py")
    py_test(
        name = name,
        srcs = srcs + [main],
        main = main,
        args = ["$(rootpath %s)" % source for source in srcs] + args,
        data = data + [Label("//:pyproject.toml")],
        **kwargs
    )
