cc_library(
    name = "products",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = ["*_test.cc"],
    ),
    visibility = ["//runtime:__subpackages__"],
    deps = [
        "//base",
        "//runtime/host:library_call",
    ],
)

cc_test(
    name = "products_test",
    size = "small",
    srcs = ["products_test.cc"],
    deps = [
        ":products",
        "//third_party:gtest",
    ],
)

[sh_test(
    name = "products_test_" + level,
    size = "small",
    srcs = ["//tests:with_environment.sh"],
    args = [
        "THUNKRT_CPU=" + level,
        "$(rootpath :products_test)",
    ],
    data = [":products_test"],
) for level in [
    "x86-64",
    "x86-64-v3",
]]
