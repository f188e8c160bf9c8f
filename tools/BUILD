load("@cuda//:defs.bzl", "HAVE_CUDA")
load("//api:library.bzl", "thin_binary")

cc_library(
    name = "npy",
    srcs = ["npy.cc"],
    hdrs = ["npy.h"],
    visibility = ["//tests/fuzz:__pkg__"],
    deps = [
        "//api:host_array",
        "//base",
    ],
)

# The parts of the command that need no compiler or device.
cc_library(
    name = "io",
    srcs = [
        "dump_folder.cc",
        "expected_results.cc",
        "file_inputs.cc",
        "files.cc",
        "interrupts.cc",
        "npz.cc",
        "random_inputs.cc",
        "report.cc",
        "summary.cc",
    ],
    hdrs = [
        "dump_folder.h",
        "expected_results.h",
        "files.h",
        "inputs.h",
        "interrupts.h",
        "npz.h",
        "summary.h",
    ],
    visibility = [
        "//benchmarks:__subpackages__",
        "//pjrt:__pkg__",
    ],
    deps = [
        ":npy",
        "//api:host_array",
        "//base",
        "//third_party:zip",
    ],
)

cc_library(
    name = "launcher",
    srcs = [
        "launcher.cc",
        "workers.cc",
    ],
    hdrs = [
        "launcher.h",
        "workers.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//base",
        "//runtime/cluster",
    ],
)

cc_library(
    name = "command",
    srcs = [
        "command.cc",
        "flag_set.h",
        "flags.cc",
        "flags.h",
        "job.cc",
        "job.h",
        "outputs.cc",
        "outputs.h",
        "progress.cc",
        "progress.h",
        "run.cc",
        "run.h",
        "run_job.cc",
        "run_job.h",
        "team.cc",
        "team.h",
        "trace_relay.cc",
        "trace_relay.h",
        "verification.cc",
        "verification.h",
    ],
    hdrs = ["command.h"],
    visibility = ["//tests/gpu:__pkg__"],
    deps = [
        ":io",
        ":launcher",
        "//api",
        "//api:check",
        "//api:transfer",
        "//base",
        "//runtime/cluster",
    ],
)

cc_binary(
    name = "thunkrt",
    srcs = ["main.cc"],
    visibility = ["//visibility:public"],
    deps = [":command"],
)

# The same command for an installation, which has libthunkrt.so.
thin_binary(
    name = "thin_thunkrt",
    srcs = ["main.cc"],
    visibility = ["//visibility:public"],
    deps = [":command"],
)

# For `thunkrt.run`.
thin_binary(
    name = "libthunkrt_python.so",
    srcs = [
        "check_json.cc",
        "check_json.h",
        "python_shim.cc",
    ],
    exports = ["Thunkrt*"],
    visibility = ["//visibility:public"],
    deps = [
        ":io",
        ":npy",
        "//api:check",
        "//api:host_array",
        "//api:transfer",
        "//base",
    ],
)

cc_test(
    name = "io_test",
    size = "small",
    srcs = ["io_test.cc"],
    deps = [
        ":io",
        "//third_party:gtest",
    ],
)

# The scripts name Debian's Python, which has NumPy.
[sh_test(
    name = name,
    srcs = [name + ".py"],
    data = [
        "command_test_support.py",
        ":thunkrt",
        "//examples:faulty/deadlock.hlo",
        "//examples:softmax_mean.hlo",
        "//examples:train_step.hlo",
    ],
) for name in [
    "check_test",
    "command_test",
    "processes_test",
    "sources_test",
]]

sh_test(
    name = "stored_test",
    srcs = ["stored_test.py"],
    data = [
        "command_test_support.py",
        ":thunkrt",
        "//examples:train_step.hlo",
        "//stored:version_1.thunkrt",
        "//tests/cuda_sim:libraries",
    ],
)

sh_test(
    name = "verification_test",
    srcs = ["verification_test.py"],
    data = [
        "command_test_support.py",
        ":thunkrt",
        "//:docs/debugging.md",
        "//examples:faulty/forgets_all_reduce.hlo",
        "//examples:faulty/makes_nan.hlo",
        "//examples:mlp_step.hlo",
        "//examples:softmax_mean.hlo",
    ],
)

[sh_test(
    name = "tracing_%s_test" % name,
    srcs = ["tracing_test.py"],
    data = [
        "command_test_support.py",
        "tracing_test_programs.py",
        ":thunkrt",
        "//examples:faulty/deadlock.hlo",
    ] + ([
        "//tests/cuda_sim:libnvtx_listener.so",
        "//tests/cuda_sim:libraries",
    ] if environment else []),
    env = environment,
) for name, environment in [("host", {})] + ([
    ("cuda_sim", {"THUNKRT_TEST_BACKEND": "cuda"}),
    (
        "nccl",
        {
            "CUDA_SIM_DEVICES": "4",
            "THUNKRT_TEST_BACKEND": "cuda",
        },
    ),
] if HAVE_CUDA else [])]
