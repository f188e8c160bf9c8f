load("//api:library.bzl", "thin_binary")
load("//third_party:proto.bzl", "proto_cc_library")

proto_cc_library(
    name = "messages",
    src = "messages.proto",
)

cc_library(
    name = "plugin",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    deps = [
        ":messages",
        "//api",
        "//api:event",
        "//api:host_array",
        "//base",
        "//runtime/cluster",
        "//tools:io",
    ],
)

thin_binary(
    name = "libthunkrt_pjrt.so",
    exports = [
        "GetPjrtApi",
        "Thunkrt*",
    ],
    visibility = ["//visibility:public"],
    deps = [":plugin"],
)
