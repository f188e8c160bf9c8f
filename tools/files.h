// Reading and writing named files. The path "-" is standard input or output.
#pragma once

#include <cstdint>
#include <cstdio>
#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace thunkrt {

struct FileCloser {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, FileCloser>;

// What messages call the input at `path`.
std::string InputName(const std::string& path);

// The errors of these three give the cause and leave the place to the caller.
absl::StatusOr<File> OpenInput(const std::string& path);
absl::StatusOr<std::string> ReadToEnd(std::FILE* file, size_t max_bytes = SIZE_MAX);
absl::Status WriteFile(const std::string& path, absl::string_view contents);

// A file that appears whole or not at all: fill `staging_path()`, then commit. A regular file is
// replaced by renaming. Devices, pipes and standard output stay, and receive a copy.
class StagedFile {
 public:
  // Fails if `path` cannot be written.
  static absl::StatusOr<StagedFile> Create(const std::string& path);

  StagedFile(StagedFile&& other) noexcept
      : destination_(std::move(other.destination_)),
        delivery_(other.delivery_),
        staging_path_(std::exchange(other.staging_path_, {})) {}
  ~StagedFile();

  const std::string& staging_path() const { return staging_path_; }
  bool is_standard_output() const { return delivery_ == Delivery::kStandardOutput; }

  absl::Status Commit();

 private:
  enum class Delivery : uint8_t { kRename, kCopy, kStandardOutput };

  explicit StagedFile(std::string destination) : destination_(std::move(destination)) {}
  absl::Status ChooseDelivery();
  absl::Status CreateStaging();
  absl::Status CopyToDestination();

  std::string destination_;
  Delivery delivery_ = Delivery::kRename;
  std::string staging_path_;  // Empty once there is nothing to remove.
};

// Fills the file at `path`.
using FileWriter = std::function<absl::Status(const std::string& path)>;

// A StagedFile for `path` that `write` has filled.
absl::StatusOr<StagedFile> StageFile(const std::string& path, const FileWriter& write);
// The same, committed.
absl::Status WriteWhole(const std::string& path, const FileWriter& write);

}  // namespace thunkrt
