// Times a program as a long-lived user of the C++ API sees it, and prints the times as JSON.
//
//   through_api REPEATS OUTPUT.npz INPUT.npy... < PROGRAM
#include <iostream>
#include <nlohmann/json.hpp>
#include <string>
#include <utility>
#include <vector>

#include "absl/time/clock.h"
#include "api/thunkrt.h"
#include "api/transfer.h"
#include "base/status.h"
#include "tools/files.h"
#include "tools/inputs.h"
#include "tools/npz.h"

namespace thunkrt {
namespace {

constexpr const char* kWarmUp = R"(HloModule warm_up
ENTRY main {
  x = f32[8] parameter(0)
  ROOT y = f32[8] add(x, x)
})";

double SecondsSince(absl::Time start) { return absl::ToDoubleSeconds(absl::Now() - start); }

absl::Status Run(int repeats, const std::string& output,
                 absl::Span<const std::string> input_paths) {
  ASSIGN_OR_RETURN(const Client client, Client::Create({.backend = Backend::kHost}));
  RETURN_IF_ERROR(client.Compile(kWarmUp, {}).status());
  ASSIGN_OR_RETURN(std::string text, ReadToEnd(stdin));
  absl::Time start = absl::Now();
  ASSIGN_OR_RETURN(const Executable executable, client.Compile(std::move(text), {}));
  const double compile_seconds = SecondsSince(start);

  std::vector<DeviceArray> arguments;
  const auto upload = [&](size_t parameter, const HostArray& array) -> absl::Status {
    ASSIGN_OR_RETURN(DeviceArray argument,
                     UploadArgument(executable, parameter, array.shape(), array.bytes()));
    arguments.push_back(std::move(argument));
    return absl::OkStatus();
  };
  ASSIGN_OR_RETURN(const InputFiles inputs, InputFiles::Open(input_paths));
  RETURN_IF_ERROR(
      inputs.Read(executable.signature(), executable.topology().size(), upload).status());

  std::vector<DeviceArray> results;
  std::vector<double> run_seconds(repeats);
  for (double& seconds : run_seconds) {
    results.clear();
    start = absl::Now();
    ASSIGN_OR_RETURN(results, executable.Execute(arguments));
    seconds = SecondsSince(start);
  }

  std::vector<HostArray> copies;
  for (size_t i = 0; i < results.size(); ++i) {
    const absl::Span<std::byte> out = copies.emplace_back(ResultShape(executable, i)).bytes();
    RETURN_IF_ERROR(ReadResult(executable, i, results[i], out));
  }
  std::cout << nlohmann::json{{"compile_seconds", compile_seconds}, {"run_seconds", run_seconds}};
  return WriteNpz(output, copies);
}

}  // namespace
}  // namespace thunkrt

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): its caller is a script.
  const std::vector<std::string> words(argv, argv + argc);
  const absl::Status status =
      thunkrt::Run(std::stoi(words.at(1)), words.at(2), absl::MakeSpan(words).subspan(3));
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
