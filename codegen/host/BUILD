cc_library(
    name = "host",
    srcs = [
        "host_backend.cc",
        "loader.cc",
        "loop_emitter.cc",
        "loop_emitter.h",
        "vector_variables.cc",
        "vector_variables.h",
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
