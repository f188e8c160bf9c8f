load(":library.bzl", "shared_library")

cc_library(
    name = "api",
    srcs = [
        "arrays.cc",
        "arrivals.cc",
        "arrivals.h",
        "data_parallel.cc",
        "event.cc",
        "event.h",
        "executable.cc",
        "execute_options.cc",
        "fingerprint.cc",
        "fingerprint.h",
        "impl.h",
        "launch_queue.cc",
        "launch_queue.h",
        "platform.h",
        "stored.cc",
        "thunkrt.cc",
        "verify.cc",
        "verify_copies.cc",
    ],
    hdrs = [
        "data_parallel.h",
        "execute_options.h",
        "thunkrt.h",
        "verify.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":host_array",
        "//base",
        "//compiler",
        "//compiler:options",
        "//runtime",
        "//runtime:timeline_forms",
        "//runtime/cluster",
        "//runtime/cuda",
        "//runtime/host",
        "//stored",
        "//thunks",
    ],
)

# Lets the plugin end events of its own. It is not installed.
cc_library(
    name = "event",
    hdrs = ["event.h"],
    visibility = ["//pjrt:__pkg__"],
    deps = [":api"],
)

cc_library(
    name = "check",
    srcs = ["check.cc"],
    hdrs = ["check.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":api",
        "//base",
        "//check",
        "//check:report",
        "//compiler",
        "//stored",
    ],
)

cc_library(
    name = "collectives",
    srcs = ["collectives.cc"],
    hdrs = ["collectives.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":api",
        "//base",
        "//collectives",
        "//runtime/cluster",
    ],
)

# Arrays on the host, and what needs no compiler or device.
cc_library(
    name = "host_array",
    srcs = [
        "argument_rules.cc",
        "compare.cc",
        "convert.cc",
    ],
    hdrs = [
        "argument_rules.h",
        "compare.h",
        "convert.h",
        "host_array.h",
    ],
    visibility = ["//visibility:public"],
    deps = ["//base"],
)

cc_library(
    name = "transfer",
    srcs = ["transfer.cc"],
    hdrs = ["transfer.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":api",
        ":host_array",
    ],
)

# Its users bring GoogleTest.
cc_library(
    name = "testing",
    srcs = ["testing.cc"],
    hdrs = ["testing.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":api",
        ":host_array",
        ":transfer",
        "//base",
    ],
)

cc_test(
    name = "compare_test",
    size = "small",
    srcs = ["compare_test.cc"],
    deps = [
        ":host_array",
        "//third_party:gtest",
    ],
)

cc_test(
    name = "testing_test",
    size = "small",
    srcs = ["testing_test.cc"],
    deps = [
        ":testing",
        "//third_party:gtest",
    ],
)

# libthunkrt.so. Every library of this package that programs use belongs in it.
shared_library(
    name = "thunkrt",
    deps = [
        ":api",
        ":check",
        ":collectives",
        ":testing",
        "//third_party:arc4random",
    ],
)
