load("//third_party:proto.bzl", "proto_cc_library")

package(default_visibility = [
    "//api:__pkg__",
    "//check:__pkg__",
    "//collectives:__pkg__",
    "//runtime:__subpackages__",
    "//tests:__subpackages__",
    "//thunks:__pkg__",
])

cc_library(
    name = "operations",
    srcs = ["operations.cc"],
    hdrs = [
        "branch_choice.h",
        "collective_kind.h",
        "operations.h",
        "reduction.h",
    ],
    visibility = [
        "//compiler:__pkg__",
        "//runtime:__subpackages__",
        "//thunks:__pkg__",
    ],
    deps = ["//base"],
)

cc_library(
    name = "device",
    hdrs = [
        "device.h",
        "probe.h",
    ],
    deps = [
        ":operations",
        "//base",
    ],
)

cc_library(
    name = "communicator",
    srcs = ["communicator.cc"],
    hdrs = ["communicator.h"],
    deps = [
        ":device",
        ":operations",
        "//base",
    ],
)

cc_library(
    name = "cluster_interconnect",
    srcs = ["cluster_interconnect.cc"],
    hdrs = ["cluster_interconnect.h"],
    deps = [
        ":communicator",
        ":device",
        "//base",
        "//runtime/cluster",
    ],
)

cc_library(
    name = "runtime",
    srcs = [
        "collective_planner.cc",
        "deadlock.cc",
        "executor.cc",
        "fault_injector.cc",
        "membership.cc",
        "memory_pool.cc",
        "message_queue.cc",
        "monitor.cc",
        "monitor.h",
        "placement.cc",
        "reclaimer.cc",
        "rendezvous.cc",
        "roll_call.cc",
        "run.cc",
        "trace/recording.cc",
        "trace/run_recorder.cc",
        "trace/run_recorder.h",
        "whereabouts.cc",
    ],
    hdrs = [
        "collective_planner.h",
        "deadlock.h",
        "executor.h",
        "fault.h",
        "fault_injector.h",
        "membership.h",
        "memory_pool.h",
        "memory_use.h",
        "message_queue.h",
        "outline.h",
        "placement.h",
        "reclaimer.h",
        "rendezvous.h",
        "roll_call.h",
        "run.h",
        "run_control.h",
        "thunk.h",
        "trace/recording.h",
        "trace/timeline.h",
        "whereabouts.h",
    ],
    deps = [
        ":cluster_interconnect",
        ":communicator",
        ":device",
        "//base",
        "//runtime/cluster",
    ],
)

proto_cc_library(
    name = "timeline_messages",
    src = "trace/timeline.proto",
)

# The forms in which a timeline is written.
cc_library(
    name = "timeline_forms",
    srcs = [
        "trace/profile.cc",
        "trace/trace_events.cc",
        "trace/wire.cc",
    ],
    deps = [
        ":runtime",
        ":timeline_messages",
        "//base",
    ],
)

cc_test(
    name = "memory_pool_test",
    srcs = ["memory_pool_test.cc"],
    deps = [
        ":runtime",
        "//third_party:gtest",
    ],
)

cc_library(
    name = "dependency_levels",
    srcs = ["dependency_levels.cc"],
    hdrs = ["dependency_levels.h"],
    visibility = [
        "//compiler:__pkg__",
        "//runtime:__subpackages__",
    ],
    deps = ["//base"],
)

cc_test(
    name = "dependency_levels_test",
    srcs = ["dependency_levels_test.cc"],
    deps = [
        ":dependency_levels",
        "//third_party:gtest",
    ],
)
