cc_library(
    name = "library_call",
    hdrs = ["library_call.h"],
    visibility = ["//runtime:__subpackages__"],
    deps = ["//runtime:operations"],
)

cc_library(
    name = "parallel",
    hdrs = ["parallel.h"],
    visibility = ["//runtime/host:__subpackages__"],
    deps = ["//base"],
)

cc_library(
    name = "host",
    srcs = [
        "host_backend.cc",
        "host_batch.cc",
        "host_batch.h",
        "host_fold.cc",
        "host_fold.h",
        "host_memory.cc",
        "host_memory.h",
    ],
    hdrs = ["host_backend.h"],
    visibility = [
        "//api:__pkg__",
        "//stored:__pkg__",
        "//tests/collectives:__pkg__",
        "//thunks:__pkg__",
    ],
    deps = [
        ":library_call",
        ":parallel",
        "//base",
        "//runtime:dependency_levels",
        "//runtime:device",
        "//runtime/host/algorithms",
        "//runtime/host/products",
    ],
)
