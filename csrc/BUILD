load("@rules_cc//cc:defs.bzl", "cc_library")
load("//bazel:cuda.bzl", "NEEDS_CUDA", "cuda_objects")
load("//bazel:defs.bzl", "COPTS", "SANITIZERS", "STRICT", "join_by_folder", "variant_copts")

package(default_visibility = ["//:__subpackages__"])

config_setting(
    name = "strict",
    define_values = {"strict": "1"},
)

cc_library(
    name = "core",
    hdrs = glob([
        "core/*.h",
        "include/jaxext/*.h",
    ]),
    includes = ["include"],
)

cc_library(
    name = "cpu_headers",
    hdrs = glob(["cpu/**/*.h"]),
    deps = [":core"],
)

CPU_SOURCES = glob(["cpu/**/*.cc"])

cc_library(
    name = "cpu",
    srcs = CPU_SOURCES,
    copts = variant_copts(""),
    linkopts = ["-lpthread"],
    linkstatic = True,
    deps = [":cpu_headers"],
)

join_by_folder(
    name = "joined_cpu_sources",
    srcs = CPU_SOURCES,
)

[
    cc_library(
        name = "cpu" + variant,
        testonly = True,
        srcs = [":joined_cpu_sources"],
        copts = variant_copts(variant),
        linkopts = ["-lpthread"] + flags,
        linkstatic = True,
        textual_hdrs = CPU_SOURCES,
        deps = [":cpu_headers"],
    )
    for variant, flags in SANITIZERS.items()
]

cc_library(
    name = "cuda_headers",
    textual_hdrs = glob(["cuda/**/*.h"]),
    deps = [":core"],
)

cuda_objects(
    name = "cuda_objects",
    srcs = glob(["cuda/**/*.cu"]),
    copts = select({
        STRICT: ["-Werror=all-warnings"],
        "//conditions:default": [],
    }),
    target_compatible_with = NEEDS_CUDA,
    deps = [":cuda_headers"],
)

filegroup(
    name = "cuda_reports",
    srcs = [":cuda_objects"],
    output_group = "reports",
)

cc_library(
    name = "cuda",
    srcs = [":cuda_objects"],
    linkstatic = True,
    deps = [
        ":cuda_headers",
        "@jaxext_env//:cudart",
    ],
    alwayslink = True,
)

[
    cc_library(
        name = "host_launcher" + variant,
        testonly = True,
        srcs = glob(["host_launcher/*.cc"]),
        hdrs = glob(["host_launcher/*.h"]),
        copts = variant_copts(variant, "-O1"),
        defines = ["JAXEXT_HOST_LAUNCHER"],
        linkopts = SANITIZERS.get(variant, []),
        linkstatic = True,
        textual_hdrs = glob(["cuda/**/*.cu"]),
        deps = [":cuda_headers"],
        alwayslink = True,
    )
    for variant in [
        "",
        "_asan",
    ]
]

cc_library(
    name = "arrays_of_call",
    hdrs = ["ffi/arrays_of_call.h"],
    deps = [":core"],
)

cc_library(
    name = "decode",
    srcs = glob(["ffi/decode*.cc"]),
    hdrs = glob(["ffi/decode*.h"]) + [
        "ffi/binding.h",
        "ffi/calls.h",
    ],
    copts = COPTS,
    linkstatic = True,
    deps = [
        ":core",
        "@jaxext_env//:xla_ffi",
    ],
)

[
    cc_library(
        name = name,
        srcs = ["ffi/cuda_handlers.cc"],
        copts = COPTS,
        linkstatic = True,
        local_defines = defines,
        deps = [
            ":arrays_of_call",
            ":decode",
        ] + kernels,
        alwayslink = True,
    )
    for name, defines, kernels in [
        (
            "cuda_handlers",
            [],
            [":cuda"],
        ),
        (
            "deviceless_handlers",
            ["JAXEXT_NO_DEVICE"],
            [":cuda_headers"],
        ),
    ]
]

cc_library(
    name = "host_launcher_handlers",
    testonly = True,
    deps = [
        ":deviceless_handlers",
        ":host_launcher",
    ],
)

genrule(
    name = "embedded_ptx",
    testonly = True,
    srcs = [":cuda_reports"],
    outs = ["embedded_ptx.cc"],
    cmd = """{
        echo 'namespace jaxext::ptx { extern const char kEmbeddedPtx[] = R"ptx('
        for report in $(SRCS); do case $$report in *.ptx) cat $$report;; esac; done
        echo ')ptx"; }'
    } > $@""",
)

# The objects of :cuda, with a stand-in for the CUDA runtime that interprets their PTX.
cc_library(
    name = "ptx_runner",
    testonly = True,
    srcs = glob(["ptx_runner/*.cc"]) + [
        ":cuda_objects",
        ":embedded_ptx",
    ],
    hdrs = glob(["ptx_runner/*.h"]),
    copts = COPTS + ["-O3"],
    linkopts = ["-lpthread"],
    linkstatic = True,
    deps = [":arrays_of_call"],
    alwayslink = True,
)

cc_library(
    name = "module",
    srcs = [
        "ffi/cpu_handlers.cc",
        "ffi/cpu_handlers.h",
        "ffi/matrix_bindings.cc",
        "ffi/matrix_bindings.h",
        "ffi/workspace_bindings.cc",
        "ffi/workspace_bindings.h",
        "module.cc",
    ],
    copts = COPTS,
    linkstatic = True,
    deps = [
        ":cpu",
        ":decode",
        "@jaxext_env//:nanobind_library",
    ],
    alwayslink = True,
)
