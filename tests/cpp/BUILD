load("@rules_cc//cc:defs.bzl", "cc_library", "cc_test")
load("//bazel:defs.bzl", "COPTS", "variant_copts")

cc_library(
    name = "support",
    testonly = True,
    srcs = [
        "cases.cc",
        "operator_cases.cc",
        "product_cases.cc",
        "reference.cc",
        "window_cases.cc",
    ],
    hdrs = glob(["*.h"]),
    copts = COPTS,
    linkstatic = True,
    deps = ["//csrc:core"],
)

cc_library(
    name = "cpu_fuzzer",
    testonly = True,
    srcs = ["cpu_test.cc"],
    copts = COPTS,
    linkstatic = True,
    deps = [
        ":support",
        "//csrc:cpu_headers",
    ],
    alwayslink = True,
)

[
    cc_test(
        name = name,
        timeout = "long",
        env = env,
        deps = [
            ":cpu_fuzzer",
            "//csrc:cpu" + variant,
        ],
    )
    for name, variant, env in [
        ("cpu_test", "", {}),
        (
            "cpu_avx2_test",
            "",
            {
                "JAXEXT_CPU_ISA": "avx2",
                "JAXEXT_FUZZ_CASES": "300",
                "JAXEXT_MANY_THREADS": "0",
            },
        ),
        (
            "cpu_baseline_test",
            "",
            {
                "JAXEXT_CPU_ISA": "baseline",
                "JAXEXT_FUZZ_CASES": "300",
                "JAXEXT_MANY_THREADS": "0",
            },
        ),
        (
            "cpu_asan_test",
            "_asan",
            {
                "JAXEXT_FUZZ_CASES": "300",
                "JAXEXT_MANY_THREADS": "0",
            },
        ),
        (
            "cpu_tsan_test",
            "_tsan",
            {
                "JAXEXT_EVERY_POOL": "0",
                "JAXEXT_FUZZ_CASES": "72",
                "JAXEXT_LARGE": "0",
                "JAXEXT_MANY_THREADS": "0",
            },
        ),
    ]
]

[
    cc_test(
        name = "cuda%s_test" % variant,
        timeout = "long",
        srcs = ["cuda_test.cc"],
        copts = variant_copts(variant, "-O1"),
        env = {"JAXEXT_FUZZ_CASES": cases},
        deps = [
            ":support",
            "//csrc:host_launcher" + variant,
        ],
    )
    for variant, cases in [
        ("", "1500"),
        ("_asan", "400"),
    ]
]

cc_test(
    name = "ptx_test",
    srcs = ["ptx_test.cc"],
    copts = COPTS,
    deps = [
        ":support",
        "//csrc:cuda_headers",
        "//csrc:ptx_runner",
    ],
)

cc_test(
    name = "scaling_test",
    timeout = "long",
    srcs = ["scaling_test.cc"],
    copts = COPTS,
    deps = [
        ":support",
        "//tools:simulated_cores",
    ],
)
