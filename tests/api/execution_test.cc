#include <atomic>
#include <future>
#include <numeric>
#include <thread>

#include "absl/time/clock.h"
#include "tests/api/support.h"

namespace thunkrt::test {
namespace {

using enum absl::StatusCode;

const std::string kSum = Module(R"(
  x = s32[2] parameter(0)
  sum = s32[2] all-reduce(x), replica_groups={}, to_apply=add
  ROOT y = s32[2] add(sum, x))");

// Its custom call keeps a GPU from running the whole loop as one thunk.
const std::string kEndless =
    Module("x = s32[2] parameter(0)\nROOT y = s32[2] while(x), condition=always, body=again", R"(
always {
  x = s32[2] parameter(0)
  ROOT yes = pred[] constant(true)
}
again {
  x = s32[2] parameter(0)
  ROOT y = s32[2] custom-call(x), custom_call_target="tick"
}
)");

TEST(Launch, CanBeCancelledAndFailsWhatNeedsItsResults) {
  const Client client = NewClient();
  std::atomic<bool> ticked = false;
  const auto tick = [&](const HostCall&) {
    ticked = true;
    ticked.notify_all();
    return absl::OkStatus();
  };
  const Executable endless = client.Compile(kEndless, {.custom_calls = {{"tick", tick}}}).value();
  const Executable sum = client.Compile(kSum, {}).value();
  const DeviceArray x = Upload(sum, 0, {1, 2});
  const Launched first = endless.Launch({x}).value();
  const Launched dependent = sum.Launch(first.results).value();
  const Launched independent = sum.Launch({x}).value();
  std::promise<absl::Status> told;
  first.done.OnDone([&](const absl::Status& status) { told.set_value(status); });

  ticked.wait(false);
  EXPECT_FALSE(independent.done.done());
  first.done.Cancel();
  EXPECT_EQ(told.get_future().get().code(), kCancelled);
  Ints out(2);
  EXPECT_EQ(dependent.results[0].Read(BytesOf(out)).code(), kCancelled);
  EXPECT_EQ(Read(independent.results[0], 1), Ints({2, 4}));
}

TEST(Launch, CanBeCancelledInsideAWholeLoop) {
  const std::string endless = Module(R"(
      x = s32[2] parameter(0)
      ticked = s32[2] custom-call(x), custom_call_target="tick"
      ROOT y = s32[2] while(ticked), condition=always, body=again)",
                                     R"(
      always { x = s32[2] parameter(0) ROOT yes = pred[] constant(true) }
      again { x = s32[2] parameter(0) ROOT y = s32[2] add(x, x) })");
  std::promise<void> ticked;
  const auto tick = [&](const HostCall&) {
    ticked.set_value();
    return absl::OkStatus();
  };
  const Client client = Client::Create({.backend = Backend::kHost}).value();
  const Executable executable = client.Compile(endless, {.custom_calls = {{"tick", tick}}}).value();
  const Launched launched = executable.Launch({Upload(executable, 0, {1, 2})}).value();
  ticked.get_future().wait();
  absl::SleepFor(absl::Milliseconds(20));  // Usually enough to be inside; either way it must end.
  launched.done.Cancel();
  EXPECT_EQ(launched.done.Wait().code(), kCancelled);
}

TEST(Launch, RefusesWrongArgumentsAtOnce) {
  const Client client = NewClient();
  const Executable sum = client.Compile(kSum, {.replicas = 2}).value();
  EXPECT_THAT(sum.Launch({}).status(), FailsWith(kInvalidArgument, "takes 1 arguments, but got 0"));
  EXPECT_THAT(sum.Launch({Upload(client, {1, 2}).array()}).status(),
              FailsWith(kInvalidArgument, "other replicas"));
}

TEST(Launch, RefusesAnArrayForEachDeviceWhereOneIsDue) {
  const std::string text = R"(
    HloModule test, num_partitions=2
    ENTRY main {
      w = s32[1] parameter(0), sharding={replicated}
      x = s32[2] parameter(1), sharding={devices=[2]<=[2]}
      twice = s32[2] add(x, x)
      ROOT y = (s32[1], s32[2]) tuple(w, twice), sharding={{replicated}, {devices=[2]<=[2]}}
    })";
  const Client client = NewClient();
  const Executable step = client.Compile(text, {.shapes = ShapeScope::kGlobal}).value();
  const DeviceArray one = Upload(step, 0, {1});
  const DeviceArray each = Upload(step, 1, {2, 3});
  const auto refusal = FailsWith(kInvalidArgument, "must be one array");
  // The first launch is queued, and later ones may run in the call.
  for (int i = 0; i < 3; ++i) {
    EXPECT_THAT(step.Launch({each, each}).status(), refusal);
    const Launched good = step.Launch({one, each}).value();
    EXPECT_THAT(step.Launch({good.results[1], each}).status(), refusal);
    EXPECT_EQ(good.done.Wait(), absl::OkStatus());
  }
  // Where each slice has one replica, any array is one for all, be it ready or not.
  const Executable apart =
      client.Compile(text, {.shapes = ShapeScope::kGlobal, .slices = 2}).value();
  const DeviceArray ones = Upload(apart, 0, {1});
  const DeviceArray twos = apart.Launch({ones, ones})->results[1];
  EXPECT_EQ(Read(apart.Launch({twos, ones}).value().results[0], 2), Ints({2, 2}));
}

TEST(Launch, OutlivesItsClientAndExecutable) {
  const Launched launched = [] {
    const Executable sum = NewClient().Compile(kSum, {.replicas = 2}).value();
    Launched last = sum.Launch({Upload(sum, 0, {1, 2, 3, 4})}).value();
    last.done.OnDone([sum](const absl::Status&) {});
    return last;
  }();
  EXPECT_EQ(Read(launched.results[0], 2), Ints({5, 8, 7, 10}));
}

TEST(Executable, RunsFromManyThreadsAtOnce) {
  const Executable sum = NewClient().Compile(kSum, {.replicas = 2, .donate = {0}}).value();
  std::vector<std::jthread> threads;
  threads.reserve(6);
  for (int t = 0; t < 6; ++t) {
    threads.emplace_back([&, t] {
      for (int i = 0; i < 30; ++i) {
        std::vector<DeviceArray> x = Only(Upload(sum, 0, {t, i, 0, 0}));
        x = t % 2 == 0 ? sum.Execute(x).value() : sum.Launch(std::move(x)).value().results;
        EXPECT_EQ(Read(x[0], 2), Ints({2 * t, 2 * i, t, i}));
      }
    });
  }
}

TEST(Assemble, TakesBuffersOfAnyOriginAndDevice) {
  const Client client = NewClient();
  const int last = client.device_count() - 1;
  for (const std::vector<int>& devices : {std::vector{0, last}, {last, 0}, {last, last}}) {
    const Executable sum =
        client.Compile(kSum, {.replicas = 3, .slices = 2, .slice_devices = devices}).value();
    const DeviceArray earlier = sum.Launch({Upload(sum, 0, {1, 0, 2, 0, 3, 0})})->results[0];
    const DeviceBuffer a = earlier.buffer(2);
    const DeviceBuffer b = Upload(client, {10, 20}, last);
    const DeviceBuffer c = earlier.buffer(0);
    const DeviceArray mixed = sum.Assemble(0, {&a, &b, &c}).value();
    EXPECT_EQ(Read(mixed, 3), Ints({9, 0, 10, 20, 7, 0}));
    EXPECT_EQ(Read(sum.Execute({mixed}).value()[0], 3), Ints({35, 20, 36, 40, 33, 20}));
  }
}

TEST(Assemble, FeedsAMatrixLibraryFromScatteredBuffers) {
  const Client client = NewClient();
  constexpr int kSize = 104;
  const Executable square = client
                                .Compile(Module(R"(
    x = f32[104,104] parameter(0)
    y = f32[104,104] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}
    corner = f32[104,104] add(y, x)
    ROOT z = s32[104,104] convert(corner))"),
                                         {.replicas = 3})
                                .value();
  std::vector<DeviceBuffer> buffers;
  for (const float value : {1.0F, 2.0F, 3.0F}) {
    const std::vector<float> data(size_t{kSize} * kSize, value);
    const auto bytes = std::as_bytes(std::span(data));
    buffers.push_back(client.Upload(square.parameters()[0], {bytes.data(), bytes.size()}).value());
  }
  const DeviceArray x = square.Assemble(0, {&buffers[1], buffers.data(), &buffers[2]}).value();
  const DeviceArray y = square.Execute({x}).value()[0];
  EXPECT_THAT(Read(y.buffer(0)), testing::Each(4 * kSize + 2));
  EXPECT_THAT(Read(y.buffer(1)), testing::Each(kSize + 1));
  EXPECT_THAT(Read(y.buffer(2)), testing::Each(9 * kSize + 3));
}

TEST(Assemble, NamesTheReplicaWithAWrongShape) {
  const Client client = NewClient();
  const Executable sum = client.Compile(kSum, {.replicas = 2}).value();
  const DeviceBuffer right = Upload(client, {1, 2});
  const DeviceBuffer wrong = Upload(client, {1, 2, 3});
  EXPECT_THAT(sum.Assemble(0, {&right, &wrong}).status(),
              FailsWith(kInvalidArgument, "replica 1 brings s32[3]"));
}

TEST(ExecuteReplica, RunsEachReplicaFromItsOwnThread) {
  const Client client = NewClient();
  const Executable sum = client.Compile(kSum, {.replicas = 4, .donate = {0}}).value();
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int replica = 0; replica < 4; ++replica) {
    threads.emplace_back([&, replica] {
      std::vector<DeviceBuffer> state = Only(Upload(client, {replica, 1}));
      for (int step = 0; step < 3; ++step) {
        state = sum.ExecuteReplica(7, replica, std::move(state)).value();
      }
      EXPECT_EQ(Read(state[0]), Ints({replica + 6 + 30 + 150, 125}));
    });
  }
}

TEST(ExecuteReplica, WarnsOfAnAbsentReplicaAndThenFails) {
  std::vector<std::string> warnings;
  const Client client = NewClient({.warn_after = absl::Milliseconds(5),
                                   .timeout = absl::Milliseconds(20),
                                   .warn = [&](const std::string& w) { warnings.push_back(w); }});
  const Executable sum = client.Compile(kSum, {.replicas = 3}).value();
  const DeviceBuffer x = Upload(client, {1, 2});
  const auto timed_out =
      FailsWith(kDeadlineExceeded, "run 5 of 'test' has waited 20ms for replicas 0, 2");
  EXPECT_THAT(sum.ExecuteReplica(5, 1, {x}).status(), timed_out);
  EXPECT_THAT(warnings, testing::ElementsAre("run 5 of 'test' has waited 5ms for replicas 0, 2"));
  EXPECT_THAT(sum.ExecuteReplica(5, 2, {x}).status(), timed_out);
  EXPECT_THAT(sum.ExecuteReplica(5, 2, {x}).status(), FailsWith(kInvalidArgument, "timed out"));
  EXPECT_THAT(sum.ExecuteReplica(6, 3, {x}).status(), FailsWith(kInvalidArgument, "no replica 3"));
}

TEST(ExecuteReplica, TellsAllOfOneReplicasWrongArguments) {
  const Client client = NewClient();
  const Executable sum = client.Compile(kSum, {.replicas = 2}).value();
  auto other = std::async([&] { return sum.ExecuteReplica(0, 1, {}).status(); });
  const auto refused = FailsWith(kInvalidArgument, "got 0 from replica 1");
  EXPECT_THAT(sum.ExecuteReplica(0, 0, {Upload(client, {1, 2})}).status(), refused);
  EXPECT_THAT(other.get(), refused);
}

}  // namespace
}  // namespace thunkrt::test
