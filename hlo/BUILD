package(default_visibility = [
    "//check:__pkg__",
    "//codegen:__subpackages__",
    "//compiler:__pkg__",
    "//hlo/mlir:__pkg__",
    "//passes:__subpackages__",
    "//tests:__subpackages__",
])

cc_library(
    name = "hlo",
    srcs = [
        "async.cc",
        "literal.cc",
        "module.cc",
        "opcode.cc",
        "shape_checks.cc",
    ],
    hdrs = [
        "async.h",
        "attributes.h",
        "limits.h",
        "literal.h",
        "module.h",
        "opcode.h",
        "shape_checks.h",
    ],
    deps = ["//base"],
)

cc_library(
    name = "fold",
    srcs = [
        "fold.cc",
        "fold_element.cc",
        "fold_element.h",
    ],
    hdrs = ["fold.h"],
    deps = [
        ":hlo",
        "//base",
    ],
)

# The pieces of HLO text, each read and written in one place.
cc_library(
    name = "text",
    srcs = [
        "annotation_text.cc",
        "attribute_fields.h",
        "attribute_syntax.cc",
        "attribute_syntax.h",
        "attribute_text.cc",
        "geometry_text.cc",
        "geometry_text.h",
        "group_text.cc",
        "literal_text.cc",
        "scanner.cc",
        "shape_text.cc",
    ],
    hdrs = [
        "annotation_text.h",
        "attribute_text.h",
        "group_text.h",
        "literal_text.h",
        "scanner.h",
        "shape_text.h",
    ],
    visibility = ["//hlo/mlir:__pkg__"],
    deps = [":hlo"],
)

cc_library(
    name = "parser",
    srcs = ["parser.cc"],
    hdrs = ["parser.h"],
    deps = [
        ":hlo",
        ":text",
    ],
)

cc_library(
    name = "shardings",
    srcs = [
        "sdy_text.cc",
        "sharding_text.cc",
    ],
    hdrs = [
        "sdy_text.h",
        "sharding_text.h",
    ],
    deps = [
        ":hlo",
        ":text",
    ],
)

cc_library(
    name = "printer",
    srcs = ["printer.cc"],
    hdrs = ["printer.h"],
    deps = [
        ":hlo",
        ":text",
    ],
)

cc_library(
    name = "verifier",
    srcs = [
        "shape_inference.cc",
        "shape_rules.cc",
        "shape_rules.h",
        "shape_rules_array.cc",
        "shape_rules_communication.cc",
        "shape_rules_indexing.cc",
        "shape_rules_numeric.cc",
        "shape_rules_reduction.cc",
        "verifier.cc",
    ],
    hdrs = [
        "shape_inference.h",
        "verifier.h",
    ],
    deps = [":hlo"],
)

cc_library(
    name = "test_programs",
    testonly = True,
    hdrs = ["test_programs.h"],
)

cc_test(
    name = "hlo_test",
    size = "small",
    srcs = [
        "parser_test.cc",
        "printer_test.cc",
        "verifier_test.cc",
    ],
    deps = [
        ":parser",
        ":printer",
        ":test_programs",
        ":verifier",
        "//third_party:gtest",
    ],
)
