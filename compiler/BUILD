package(default_visibility = [
    "//api:__pkg__",
    "//collectives:__pkg__",
    "//stored:__pkg__",
])

cc_library(
    name = "options",
    hdrs = ["options.h"],
    deps = [
        "//base",
        "//passes/data_parallel:options",
    ],
)

cc_library(
    name = "compiler",
    srcs = [
        "compilation.cc",
        "compilation.h",
        "compile_folds.cc",
        "compiler.cc",
        "fold_kernels.cc",
        "fold_kernels.h",
        "fusion_buffers.cc",
        "fusion_buffers.h",
        "lower.cc",
        "lower.h",
        "lower_algorithm.cc",
        "lower_communication.cc",
        "lower_library_call.cc",
    ] + glob([
        "chains/*",
        "merging/*",
    ]),
    hdrs = [
        "compile_folds.h",
        "compiler.h",
    ],
    linkstatic = True,
    deps = [
        ":options",
        "//base",
        "//base/nans:finding",
        "//codegen",
        "//codegen/cuda",
        "//codegen/host",
        "//hlo",
        "//hlo:parser",
        "//hlo:printer",
        "//hlo:verifier",
        "//hlo/mlir",
        "//passes",
        "//passes:analyses",
        "//passes:assign_groups",
        "//passes:precision",
        "//passes/custom_calls",
        "//passes/data_parallel",
        "//passes/mesh",
        "//passes/nans",
        "//runtime:dependency_levels",
        "//runtime:operations",
        "//thunks:collective_jobs",
        "//thunks:describe",
        "//thunks:program",
    ],
)
