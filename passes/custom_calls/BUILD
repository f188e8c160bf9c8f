cc_library(
    name = "custom_calls",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = [
            "config.h",
            "custom_calls.h",
        ],
    ),
    hdrs = [
        "config.h",
        "custom_calls.h",
    ],
    visibility = ["//compiler:__pkg__"],
    deps = [
        "//hlo",
        "//hlo:verifier",
        "//passes",
    ],
)
