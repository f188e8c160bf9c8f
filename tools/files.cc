#include "tools/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <random>
#include <system_error>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/status.h"
#include "base/wording.h"

namespace thunkrt {
namespace {

namespace fs = std::filesystem;

absl::Status SystemError(int number = errno) { return InvalidArgument(std::strerror(number)); }

absl::StatusOr<File> Owned(std::FILE* file) {
  if (file == nullptr) return SystemError();
  return File(file);
}

absl::Status ForEachChunk(std::FILE* file,
                          absl::FunctionRef<absl::Status(absl::string_view)> consume) {
  std::vector<char> chunk(1 << 16);
  while (std::feof(file) == 0) {
    const size_t size = std::fread(chunk.data(), 1, chunk.size(), file);
    if (std::ferror(file) != 0) return SystemError();
    RETURN_IF_ERROR(consume({chunk.data(), size}));
  }
  return absl::OkStatus();
}

absl::Status Write(std::FILE* file, absl::string_view data) {
  if (std::fwrite(data.data(), 1, data.size(), file) != data.size() || std::fflush(file) != 0) {
    return SystemError();
  }
  return absl::OkStatus();
}

// Writing through a standard stream's descriptor keeps its position, which opening it again by name
// would not.
absl::StatusOr<File> OpenOutput(const std::string& path) {
  return Owned(path == "-" ? fdopen(dup(STDOUT_FILENO), "wb") : std::fopen(path.c_str(), "wb"));
}

// A terminal or /dev/null does not count: it can take other text as well.
bool IsStandardOutput(const struct stat& file) {
  struct stat output{};
  return fstat(STDOUT_FILENO, &output) == 0 && output.st_dev == file.st_dev &&
         output.st_ino == file.st_ino && !S_ISCHR(file.st_mode);
}

}  // namespace

std::string InputName(const std::string& path) { return path == "-" ? "<stdin>" : path; }

absl::StatusOr<File> OpenInput(const std::string& path) {
  return Owned(path == "-" ? fdopen(dup(STDIN_FILENO), "rb") : std::fopen(path.c_str(), "rb"));
}

absl::StatusOr<std::string> ReadToEnd(std::FILE* file, size_t max_bytes) {
  std::string contents;
  RETURN_IF_ERROR(ForEachChunk(file, [&](absl::string_view chunk) {
    if (chunk.size() > max_bytes - contents.size()) {
      return InvalidArgument("the file is over the limit of ", max_bytes, " bytes");
    }
    absl::StrAppend(&contents, chunk);
    return absl::OkStatus();
  }));
  return contents;
}

absl::Status WriteFile(const std::string& path, absl::string_view contents) {
  ASSIGN_OR_RETURN(const File file, OpenOutput(path));
  return Write(file.get(), contents);
}

absl::StatusOr<StagedFile> StagedFile::Create(const std::string& path) {
  StagedFile file(path);
  absl::Status status = file.ChooseDelivery();
  if (status.ok()) status = file.CreateStaging();
  RETURN_IF_ERROR(WithPlace("cannot write " + path, status));
  return file;
}

StagedFile::~StagedFile() {
  if (!staging_path_.empty()) unlink(staging_path_.c_str());
}

absl::Status StagedFile::ChooseDelivery() {
  struct stat file{};
  const bool exists = stat(destination_.c_str(), &file) == 0;
  if (destination_ == "-" || (exists && IsStandardOutput(file))) {
    delivery_ = Delivery::kStandardOutput;
    return absl::OkStatus();
  }
  if (!exists && errno != ENOENT) return SystemError();
  if (exists && S_ISDIR(file.st_mode)) return SystemError(EISDIR);
  if (exists && access(destination_.c_str(), W_OK) != 0) return SystemError();

  // A link must survive: replace what it names or, where that has no name, write through it.
  std::error_code error;
  const fs::path target = fs::canonical(destination_, error);
  if (!error && S_ISREG(file.st_mode)) {
    destination_ = target;
  } else if (exists || fs::is_symlink(destination_, error)) {
    delivery_ = Delivery::kCopy;
  }
  return absl::OkStatus();
}

absl::Status StagedFile::CreateStaging() {
  const bool renamed = delivery_ == Delivery::kRename;
  std::error_code error;
  const fs::path folder =
      renamed ? fs::path(destination_).parent_path() : fs::temp_directory_path(error);
  if (error) return InvalidArgument("no temporary folder: ", error.message());
  const std::string path = folder / absl::StrCat(".thunkrt-", std::random_device()());

  // A replacement is no more readable than the file that it replaces.
  struct stat old{};
  const mode_t mode = !renamed                                ? 0600
                      : stat(destination_.c_str(), &old) == 0 ? old.st_mode & 0777
                                                              : 0666;
  const int descriptor = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL, mode);
  if (descriptor < 0) return SystemError();
  close(descriptor);
  staging_path_ = path;
  return absl::OkStatus();
}

absl::Status StagedFile::CopyToDestination() {
  ASSIGN_OR_RETURN(const File from, OpenInput(staging_path_));
  // Removed first, since a closed pipe ends the process in the middle of the copy.
  unlink(std::exchange(staging_path_, {}).c_str());
  ASSIGN_OR_RETURN(const File to, OpenOutput(is_standard_output() ? "-" : destination_));
  return ForEachChunk(from.get(), [&](absl::string_view chunk) { return Write(to.get(), chunk); });
}

absl::Status StagedFile::Commit() {
  const std::string place = "cannot write " + destination_;
  if (delivery_ != Delivery::kRename) return WithPlace(place, CopyToDestination());
  if (std::rename(staging_path_.c_str(), destination_.c_str()) != 0) {
    return WithPlace(place, SystemError());
  }
  staging_path_.clear();
  return absl::OkStatus();
}

absl::StatusOr<StagedFile> StageFile(const std::string& path, const FileWriter& write) {
  ASSIGN_OR_RETURN(StagedFile file, StagedFile::Create(path));
  RETURN_IF_ERROR(WithPlace("cannot write " + path, write(file.staging_path())));
  return file;
}

absl::Status WriteWhole(const std::string& path, const FileWriter& write) {
  ASSIGN_OR_RETURN(StagedFile file, StageFile(path, write));
  return file.Commit();
}

}  // namespace thunkrt
