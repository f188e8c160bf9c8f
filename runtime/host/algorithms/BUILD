COMMON = [
    "algorithm.*",
    "entry_points.h",
    "resources.*",
]

TESTS = [
    "*_test.cc",
    "test_builds.h",
]

cc_library(
    name = "common",
    srcs = ["resources.cc"],
    hdrs = [
        "entry_points.h",
        "resources.h",
    ],
    deps = [
        "//base",
        "//runtime:operations",
        "//runtime/host:parallel",
    ],
)

# See vectors.h.
[cc_library(
    name = name,
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = COMMON + TESTS,
    ),
    # Sanitizers keep some loops from being unrolled.
    copts = ["-Wno-pass-failed"],
    local_defines = ["THUNKRT_VECTOR_BYTES=%d" % bytes],
    deps = [
        ":common",
        "//runtime/host/products",
    ],
) for name, bytes in [
    ("avx512", 64),
    ("avx2", 32),
    ("portable", 16),
]]

cc_library(
    name = "algorithms",
    srcs = ["algorithm.cc"],
    hdrs = ["algorithm.h"],
    visibility = ["//runtime/host:__pkg__"],
    deps = [
        ":avx2",
        ":avx512",
        ":common",
        ":portable",
        "//runtime/host:library_call",
    ],
)

cc_test(
    name = "algorithms_test",
    srcs = glob(TESTS),
    deps = [
        ":avx2",
        ":avx512",
        ":portable",
        "//third_party:gtest",
    ],
)
