package(default_visibility = [
    "//check:__pkg__",
    "//codegen:__subpackages__",
    "//compiler:__pkg__",
    "//passes:__subpackages__",
    "//tests:__pkg__",
])

cc_library(
    name = "assign_groups",
    srcs = ["assign_groups.cc"],
    hdrs = ["assign_groups.h"],
    deps = [
        "//base",
        "//hlo",
    ],
)

cc_test(
    name = "assign_groups_test",
    size = "small",
    srcs = ["assign_groups_test.cc"],
    deps = [
        ":assign_groups",
        "//hlo:parser",
        "//hlo:verifier",
        "//third_party:gtest",
    ],
)

cc_library(
    name = "analyses",
    srcs = [
        "kernel_shape.cc",
        "patterns.cc",
    ],
    hdrs = [
        "kernel_shape.h",
        "patterns.h",
    ],
    deps = ["//hlo"],
)

cc_library(
    name = "precision",
    srcs = ["precision.cc"],
    hdrs = ["precision.h"],
    deps = ["//hlo"],
)

cc_library(
    name = "passes",
    srcs = [
        "arena.cc",
        "buffer_assignment.cc",
        "builder.cc",
        "counted_loops.cc",
        "desugar.cc",
        "expand.cc",
        "expand_parallel.cc",
        "expand_selection.cc",
        "flatten.cc",
        "fusion.cc",
        "fusion_plan.cc",
        "library_calls.cc",
        "loop_invariants.cc",
        "overlap.cc",
        "recompute.cc",
        "recompute.h",
        "schedule.cc",
        "simplify.cc",
        "strided_view.cc",
        "uniformity.cc",
    ] + glob([
        "expansions/*.cc",
        "libraries/*.cc",
    ]),
    hdrs = [
        "arena.h",
        "buffer_assignment.h",
        "builder.h",
        "counted_loops.h",
        "desugar.h",
        "expand.h",
        "expand_parallel.h",
        "expand_selection.h",
        "flatten.h",
        "fusion.h",
        "fusion_plan.h",
        "library_calls.h",
        "loop_invariants.h",
        "overlap.h",
        "schedule.h",
        "simplify.h",
        "strided_view.h",
        "uniformity.h",
    ] + glob([
        "expansions/*.h",
        "libraries/*.h",
    ]),
    visibility = [
        "//check:__pkg__",
        "//compiler:__pkg__",
        "//passes:__subpackages__",
    ],
    deps = [
        ":analyses",
        ":assign_groups",
        "//hlo",
        "//hlo:printer",
    ],
)

cc_test(
    name = "counted_loops_test",
    size = "small",
    srcs = ["counted_loops_test.cc"],
    deps = [
        ":passes",
        "//hlo:parser",
        "//third_party:gtest",
    ],
)
