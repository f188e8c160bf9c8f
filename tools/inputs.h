// A program's arguments, from files or at random.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "api/host_array.h"
#include "base/signature.h"
#include "tools/files.h"
#include "tools/npy.h"

namespace thunkrt {

// Receives each argument in turn, so that only one is in memory at a time. The array is the
// parameter's global one. For a per-device program it may also be one device's, or have a leading
// axis of replicas.
using ArgumentSink = absl::FunctionRef<absl::Status(size_t parameter, const HostArray&)>;

// "a, b, c, ...".
std::string SpellKeys(absl::Span<const std::string> keys);

// For each parameter, the position of its array among `given` ones. They are in order unless they
// have `names`. `others` says that named ones were given too, and set aside.
absl::StatusOr<Dims> MatchParameters(const Signature& signature, size_t given,
                                     absl::Span<const std::string> names, bool others = false);

// Input files whose headers are read, since compiling may need the shapes, but not yet their data.
class InputFiles {
 public:
  // `paths` is one .npz, or one .npy for each parameter. Contents tell which, not names.
  static absl::StatusOr<InputFiles> Open(absl::Span<const std::string> paths,
                                         const char* flag = "--input");
  // The same inputs for a forked process, which must not share a file's position with others.
  absl::StatusOr<InputFiles> Reopen() const;

  // Types that NumPy saves as raw bytes are guesses.
  const std::vector<Shape>& shapes() const { return shapes_; }
  // One for each shape if the archive is keyed by name; none if the arrays are in order.
  const std::vector<std::string>& names() const { return names_; }

  // For messages: the one file, or else the flag.
  const std::string& place() const { return place_; }
  // Gives `visitor` one array's .npy stream, and names the array in an error.
  absl::Status Visit(size_t array, StreamVisitor visitor) const;

  // Returns the archive's keys that went unused.
  absl::StatusOr<std::vector<std::string>> Read(const Signature& signature, int64_t replicas,
                                                ArgumentSink sink) const;

 private:
  struct Array {
    std::string place;
    // Gives the visitor the .npy stream from its start.
    std::function<absl::Status(StreamVisitor)> visit;
  };

  absl::Status OpenFile(const std::string& path, bool is_alone);
  absl::Status OpenArchive(File file, const std::string& path);

  std::string place_;         // Of them all.
  std::string open_archive_;  // The path of one that is read as the arrays are.
  std::vector<Array> arrays_;
  std::vector<Shape> shapes_;
  std::vector<std::string> names_;
  std::vector<std::string> other_keys_;  // Beside arr_0, arr_1, ...
};

// Floats are uniform in [-1, 1] and integers in [0, 8). Each parameter has its own values. So has
// each replica of a per-device program, and they do not depend on how many replicas there are.
absl::Status MakeRandomInputs(uint64_t seed, const Signature& signature, int64_t replicas,
                              ArgumentSink sink);

}  // namespace thunkrt
