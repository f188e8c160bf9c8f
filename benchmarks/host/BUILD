load("//api:library.bzl", "thin_binary")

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

cc_binary(
    name = "peaks",
    srcs = ["peaks.cc"],
    copts = [
        "-O3",
        "-march=native",
        "-mprefer-vector-width=512",
    ],
    deps = ["//base"],
)
