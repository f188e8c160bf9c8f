load("@cuda//:defs.bzl", "HAVE_CUDA", "PTXAS")

exports_files([
    "harness.cc",
    "harness.h",
    "with_environment.sh",
])

cc_binary(
    name = "programs",
    testonly = True,
    srcs = [
        "check_nans_test.cc",
        "compilation_test.cc",
        "custom_calls_test.cc",
        "dump_forms_test.cc",
        "expansions_test.cc",
        "functions_test.cc",
        "fusion_buffers_test.cc",
        "harness.cc",
        "harness.h",
        "host_algorithms_test.cc",
        "host_kernels_test.cc",
        "host_products_test.cc",
        "host_scatter_test.cc",
        "loops_test.cc",
        "math_test.cc",
        "mesh_test.cc",
        "operations_test.cc",
        "random_program.cc",
        "random_program.h",
        "random_program_test.cc",
        "replicas_test.cc",
        "scaling_test.cc",
        "solvers_test.cc",
        "stablehlo_test.cc",
        "stored_test.cc",
        "types_test.cc",
    ],
    deps = [
        "//api",
        "//api:testing",
        "//base",
        "//hlo",
        "//hlo:parser",
        "//hlo:verifier",
        "//tests/fuzz:round_trip",
        "//third_party:gtest",
    ],
)

# `bazel test //tests:huge_array_test` needs about 17 GB of memory.
[cc_test(
    name = name,
    srcs = [
        "harness.cc",
        "harness.h",
        name + ".cc",
    ],
    tags = tags,
    deps = [
        "//api",
        "//api:testing",
        "//base",
        "//hlo",
        "//third_party:gtest",
    ],
) for name, tags in [
    ("long_program_test", []),
    ("huge_array_test", ["manual"]),
]]

exports_files(["with_environment.sh"])

# The same tests run on each kind of code that the emitters make.
[sh_test(
    name = name + "_test",
    srcs = ["with_environment.sh"],
    args = environment + ["$(rootpath :programs)"],
    data = [
        ":programs",
        "//tests/cuda_sim:libraries",
    ],
) for name, environment in [
    ("host", []),
    ("host_avx2", ["THUNKRT_CPU=x86-64-v3"]),
    ("host_portable", ["THUNKRT_CPU=x86-64"]),
] + ([
    (
        "cuda_sim",
        [
            "THUNKRT_TEST_BACKEND=cuda",
            "THUNKRT_TEST_PROGRAMS=12",
            "LD_LIBRARY_PATH=tests/cuda_sim",
        ],
    ),
    (
        "cuda_sim_nccl",
        [
            "THUNKRT_TEST_BACKEND=cuda",
            "THUNKRT_TEST_PROGRAMS=18",
            "CUDA_SIM_DEVICES=3",
            "GTEST_FILTER=RandomPrograms.AgreeWithTheUnoptimisedRunOnAnyTopology",
            "LD_LIBRARY_PATH=tests/cuda_sim",
        ],
    ),
] if HAVE_CUDA else [])]

cc_binary(
    name = "processes",
    testonly = True,
    srcs = [
        "harness.cc",
        "harness.h",
        "processes_test.cc",
        "random_program.cc",
        "random_program.h",
    ],
    deps = [
        "//api",
        "//api:testing",
        "//base",
        "//hlo",
        "//third_party:gtest",
    ],
)

# Ranks that share a GPU exchange through the host, and those with one each over NCCL.
[sh_test(
    name = "processes_" + name + "_test",
    srcs = ["with_environment.sh"],
    args = environment + ["$(rootpath :processes)"],
    data = [":processes"] + (["//tests/cuda_sim:libraries"] if environment else []),
) for name, environment in [("host", [])] + [
    (name, [
        "THUNKRT_TEST_BACKEND=cuda",
        "LD_LIBRARY_PATH=tests/cuda_sim",
    ] + devices)
    for name, devices in [
        ("shared_gpu", []),
        ("nccl", ["CUDA_SIM_DEVICES=3"]),
    ]
    if HAVE_CUDA
]]

[sh_test(
    name = "cuda_command_test",
    srcs = ["cuda_command_test.sh"],
    args = [PTXAS],
    data = [
        "//examples:softmax_mean.hlo",
        "//examples:train_step.hlo",
        "//tests/cuda_sim:libraries",
        "//tools:thunkrt",
    ],
) for present in [HAVE_CUDA] if present]

[cc_test(
    name = name,
    srcs = [
        "harness.cc",
        "harness.h",
        name + ".cc",
    ],
    data = ["//tests/cuda_sim:libraries"],
    env = {
        "CUDA_SIM_MULTIPROCESSORS": "12",
        "LD_LIBRARY_PATH": "tests/cuda_sim",
    },
    deps = [
        "//api",
        "//api:testing",
        "//base",
        "//hlo",
        "//hlo:parser",
        "//tests/cuda_sim:counters",
        "//third_party:gtest",
    ],
) for name in [
    "gpu_kernels_test",
    "gpu_launch_test",
] if HAVE_CUDA]

cc_binary(
    name = "execute_options",
    testonly = True,
    srcs = [
        "execute_options_test.cc",
        "harness.cc",
        "harness.h",
        "random_program.cc",
        "random_program.h",
    ],
    deps = [
        "//api",
        "//api:testing",
        "//base",
        "//hlo",
        "//third_party:gtest",
    ],
)

[sh_test(
    name = "execute_options_%s_test" % name,
    srcs = ["with_environment.sh"],
    args = environment + ["$(rootpath :execute_options)"],
    data = [":execute_options"] + (["//tests/cuda_sim:libraries"] if environment else []),
) for name, environment in [("host", [])] + ([(
    "cuda_sim",
    [
        "THUNKRT_TEST_BACKEND=cuda",
        "CUDA_SIM_DEVICES=2",
        "LD_LIBRARY_PATH=tests/cuda_sim",
    ],
)] if HAVE_CUDA else [])]
