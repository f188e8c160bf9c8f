load("//api:library.bzl", "thin_binary")

NATIVE = [
    "-O3",
    "-march=native",
    "-mprefer-vector-width=512",
]

thin_binary(
    name = "through_api",
    srcs = ["through_api.cc"],
    deps = [
        "//api",
        "//api:transfer",
        "//base",
        "//tools:io",
    ],
)

thin_binary(
    name = "small_runs",
    srcs = ["small_runs.cc"],
    copts = NATIVE,
    deps = [
        "//api",
        "//base",
    ],
)

cc_binary(
    name = "peaks",
    srcs = ["peaks.cc"],
    copts = NATIVE,
    deps = ["//base"],
)
