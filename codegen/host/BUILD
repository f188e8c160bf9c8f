cc_library(
    name = "host",
    srcs = [
        "host_backend.cc",
        "loader.cc",
    ],
    hdrs = [
        "loader.h",
    ],
    linkstatic = True,
    visibility = [
        "//compiler:__pkg__",
        "//stored:__pkg__",
    ],
    deps = [
        "//codegen:ir",
        "@llvm",
    ],
)
