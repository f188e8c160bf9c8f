package(default_visibility = ["//api:__pkg__"])

cc_library(
    name = "report",
    hdrs = ["report.h"],
    deps = ["//base"],
)

cc_library(
    name = "check",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = [
            "check.h",
            "report.h",
            "report_text.h",
        ],
    ),
    hdrs = [
        "check.h",
        "report_text.h",
    ],
    deps = [
        ":report",
        "//base",
        "//hlo",
        "//hlo:fold",
        "//passes",
        "//passes:analyses",
        "//runtime",
        "//thunks:meetings",
        "//thunks:program",
    ],
)
